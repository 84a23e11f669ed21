// Package metadata is a mock of Hetzner's metadata service, which tells a cloud server about itself.
package metadata

import (
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"sync"

	"sigs.k8s.io/yaml"

	"github.com/werft-capi/werft/test/hetznersim"
)

// The paths of the two documents. The first has sub-paths, such as instance-id.
const (
	Path         = "/hetzner/v1/metadata"
	UserDataPath = "/hetzner/v1/userdata"
)

// Service answers from the simulator's present state. It is safe for concurrent use.
type Service struct {
	state func() hetznersim.State

	mu     sync.Mutex
	served map[int64]int
}

// New returns a service for the servers that state lists.
func New(state func() hetznersim.State) *Service {
	return &Service{state: state, served: map[int64]int{}}
}

// UserDataServed tells how often a server's user data has been served.
func (s *Service) UserDataServed(serverID int64) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.served[serverID]
}

// Handler answers one server. As at Hetzner, nothing in a request says who asks: the caller serves
// the handler where only that server reaches it.
func (s *Service) Handler(serverID int64) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			http.Error(w, "use GET", http.StatusMethodNotAllowed)
			return
		}
		body, found := s.read(serverID, r.URL.Path)
		if !found {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		_, _ = w.Write(body)
	})
}

func (s *Service) read(serverID int64, path string) (body []byte, found bool) {
	for _, project := range s.state().Projects {
		i := slices.IndexFunc(project.Servers, func(server hetznersim.Server) bool { return server.ID == serverID })
		if i < 0 {
			continue
		}
		if path != UserDataPath {
			return render(path, project.Servers[i], project.Networks)
		}
		s.mu.Lock()
		s.served[serverID]++
		s.mu.Unlock()
		return []byte(project.Servers[i].UserData), true
	}
	return nil, false
}

func render(path string, server hetznersim.Server, networks []hetznersim.Network) (body []byte, found bool) {
	doc := describe(server)
	var err error
	switch path {
	case Path:
		body, err = yaml.Marshal(doc)
	case Path + "/hostname":
		body = []byte(doc.Hostname)
	case Path + "/instance-id":
		body = strconv.AppendInt(nil, doc.InstanceID, 10)
	case Path + "/public-ipv4":
		body, err = doc.PublicIPv4.MarshalText()
	case Path + "/availability-zone":
		body = []byte(doc.AvailabilityZone)
	case Path + "/region":
		body = []byte(doc.Region)
	case Path + "/public-keys":
		body, err = json.Marshal(doc.PublicKeys)
	case Path + "/network-config":
		body, err = yaml.Marshal(doc.NetworkConfig)
	case Path + "/private-networks":
		body, err = yaml.Marshal(privateNetworks(server, networks))
	default:
		return nil, false
	}
	return body, err == nil
}
