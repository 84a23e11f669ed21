package hetznersim

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"time"
)

// controlArgs holds the arguments of all control operations. Each reads its own.
type controlArgs struct {
	Project     string        `json:"project,omitempty"`
	Name        string        `json:"name,omitempty"`
	ID          int64         `json:"id,omitempty"`
	Token       Token         `json:"token,omitzero"`
	PublicKey   string        `json:"publicKey,omitempty"`
	Image       Image         `json:"image,omitzero"`
	ServerType  string        `json:"serverType,omitempty"`
	Location    string        `json:"location,omitempty"`
	Offer       Offer         `json:"offer,omitzero"`
	Closed      bool          `json:"closed,omitempty"`
	Quota       Quota         `json:"quota,omitzero"`
	RateLimit   RateLimit     `json:"rateLimit,omitzero"`
	Timing      Timing        `json:"timing,omitzero"`
	Duration    time.Duration `json:"duration,omitempty"`
	Revision    uint64        `json:"revision,omitempty"`
	Machine     MachineRef    `json:"machine,omitzero"`
	Hung        bool          `json:"hung,omitempty"`
	Backend     netip.Addr    `json:"backend,omitzero"`
	ListenPort  int           `json:"listenPort,omitempty"`
	Health      Health        `json:"health,omitempty"`
	Fault       Fault         `json:"fault,omitzero"`
	Filter      Filter        `json:"filter,omitzero"`
	User        string        `json:"user,omitempty"`
	Password    string        `json:"password,omitempty"`
	RobotServer RobotServer   `json:"robotServer,omitzero"`
	Route       string        `json:"route,omitempty"`
	Count       int           `json:"count,omitempty"`
	Boot        int           `json:"boot,omitempty"`
	HostKeys    []string      `json:"hostKeys,omitempty"`
}

var errUnknownOperation = errors.New("unknown control operation")

func (s *Simulator) serveControl(w http.ResponseWriter, r *http.Request) {
	operation := strings.TrimPrefix(r.URL.Path, ControlPath+"/")
	if r.Method != http.MethodPost && (r.Method != http.MethodGet || operation != "state" && operation != "counts" && operation != "requests") {
		http.Error(w, "use POST; only state, counts and requests also take GET", http.StatusMethodNotAllowed)
		return
	}
	args := controlArgs{Project: DefaultProject}
	decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBody))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&args); err != nil && !errors.Is(err, io.EOF) {
		http.Error(w, "reading the arguments: "+err.Error(), http.StatusBadRequest)
		return
	}
	result, err := s.query(r.Context(), operation, args)
	if errors.Is(err, errUnknownOperation) {
		err = s.command(operation, args)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(result) //nolint:errchkjson // Only a client that has gone makes it fail.
}

// query runs the operations that have a result.
func (s *Simulator) query(ctx context.Context, operation string, a controlArgs) (any, error) {
	switch operation {
	case "state":
		return s.State(), nil
	case "next-state":
		select {
		case <-s.Changed(a.Revision):
		case <-s.done:
		case <-ctx.Done():
		}
		return s.State(), nil
	case "requests":
		return orEmpty(s.Requests(a.Filter)), nil
	case "counts":
		return orEmpty(s.Counts(a.Filter)), nil
	case "inject":
		return s.Inject(a.Fault)
	case "console-token":
		if token := s.ConsoleToken(a.Project); token != "" {
			return token, nil
		}
		return nil, fmt.Errorf("there is no project %q", a.Project)
	case "add-ssh-key":
		return s.AddSSHKey(a.Project, a.Name, a.PublicKey)
	case "add-image":
		return s.AddImage(a.Project, a.Image)
	case "add-robot-server":
		return s.AddRobotServer(a.RobotServer)
	}
	return nil, errUnknownOperation
}

// command runs the operations that have none.
func (s *Simulator) command(operation string, a controlArgs) error {
	sure := map[string]func(){
		"revoke-token":      func() { s.RevokeToken(a.Token.Value) },
		"set-timing":        func() { s.SetTiming(a.Timing) },
		"advance":           func() { s.Advance(a.Duration) },
		"remove-fault":      func() { s.RemoveFault(int(a.ID)) },
		"clear-faults":      s.ClearFaults,
		"reset-requests":    s.ResetRequests,
		"add-robot-account": func() { s.AddRobotAccount(a.User, a.Password) },
	}
	fallible := map[string]func() error{
		"add-project":          func() error { return s.AddProject(a.Name, a.Token.Value) },
		"add-token":            func() error { return s.AddToken(a.Project, a.Token) },
		"set-offer":            func() error { return s.SetOffer(a.ServerType, a.Location, a.Offer) },
		"set-location-closed":  func() error { return s.SetLocationClosed(a.Location, a.Closed) },
		"set-quota":            func() error { return s.SetQuota(a.Project, a.Quota) },
		"set-rate-limit":       func() error { return s.SetRateLimit(a.Project, a.RateLimit) },
		"set-attach-delay":     func() error { return s.SetAttachDelay(a.Name, a.Duration) },
		"release-attach":       func() error { return s.ReleaseAttach(a.ID) },
		"remove-server":        func() error { return s.RemoveServer(a.ID) },
		"guest-reboot":         func() error { return s.GuestReboot(a.Machine) },
		"guest-power-off":      func() error { return s.GuestPowerOff(a.Machine) },
		"set-hung":             func() error { return s.SetHung(a.Machine, a.Hung) },
		"set-target-health":    func() error { return s.SetTargetHealth(a.ID, a.Backend, a.ListenPort, a.Health) },
		"remove-robot-server":  func() error { return s.RemoveRobotServer(a.ID) },
		"set-rescue-host-keys": func() error { return s.SetRescueHostKeys(a.ID, a.Boot, a.HostKeys) },
		"spend-robot-limit":    func() error { return s.SpendRobotLimit(a.User, a.Route, a.Count) },
	}
	if run := sure[operation]; run != nil {
		run()
		return nil
	}
	if run := fallible[operation]; run != nil {
		return run()
	}
	return fmt.Errorf("%w %q", errUnknownOperation, operation)
}
