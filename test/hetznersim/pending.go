package hetznersim

import (
	"net/http"
	"net/netip"
	"time"
)

const archX86, archARM, imageAvailable, imageSnapshot, imageSystem = "x86", "arm", "available", "snapshot", "system"

type (
	offerKey    struct{}
	bucket      struct{}
	action      struct{}
	robot       struct{}
	metaRequest struct{ Name string }
	server      struct {
		Server
		machine
	}
	network      struct{ Network }
	loadBalancer struct{ LoadBalancer }
)

func newRobot() robot                                                                 { return robot{} }
func newBucket(RateLimit, time.Time) bucket                                           { return bucket{} }
func (robot) server(int64) (*server, error)                                           { return nil, http.ErrNotSupported }
func (*project) removeServer(*server)                                                 {}
func (*project) visibleImages() []*Image                                              { return nil }
func (*project) addSSHKey(metaRequest, string) (*SSHKey, error)                       { return &SSHKey{}, nil }
func (k *SSHKey) snapshot() SSHKey                                                    { return *k }
func (k *Image) snapshot() Image                                                      { return *k }
func oneOf(...string) error                                                           { return nil }
func checkLabels(map[string]string) error                                             { return nil }
func Routes() []string                                                                { return nil }
func (s *Simulator) AddRobotAccount(user, password string)                            {}
func (s *Simulator) State() State                                                     { return State{Revision: s.revision} }
func (s *Simulator) SetTargetHealth(id int64, a netip.Addr, port int, h Health) error { return nil }
func (s *Simulator) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.WriteHeader(http.StatusNotImplemented)
}
