package hetznersim

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/crypto/ssh"
)

const firstServerNumber = 2_100_001

type robot struct {
	accounts map[string]*account
	servers  []*robotServer
	keys     []RobotKey
	logins   map[netip.Addr]*failedLogins
	// lastNumber keeps a removed server's number from being given out again.
	lastNumber int64
}

type account struct {
	user, password string
	// calls holds the times of the last hour's requests.
	calls map[robotLimit][]time.Time
}

type robotServer struct {
	RobotServer
	machine
}

func newRobot() robot {
	return robot{accounts: map[string]*account{}, logins: map[netip.Addr]*failedLogins{}, lastNumber: firstServerNumber - 1}
}

func (r *robot) server(number int64) (*robotServer, error) {
	if i := slices.IndexFunc(r.servers, func(h *robotServer) bool { return h.Number == number }); i >= 0 {
		return r.servers[i], nil
	}
	return nil, refuse("SERVER_NOT_FOUND", "Server %d not found", number)
}

// AddRobotAccount adds a webservice user, or changes its password.
func (s *Simulator) AddRobotAccount(user, password string) {
	defer s.lock()()
	if s.robot.accounts[user] == nil {
		s.robot.accounts[user] = &account{user: user, calls: map[robotLimit][]time.Time{}}
	}
	s.robot.accounts[user].password = password
}

// AddRobotServer adds a dedicated server that is in its first boot, and returns
// it. What is left out gets a default, and addresses come from the pools.
func (s *Simulator) AddRobotServer(wish RobotServer) (RobotServer, error) {
	defer s.lock()()
	h := &robotServer{RobotServer: wish}
	h.Number, h.User = cmp.Or(h.Number, s.robot.lastNumber+1), cmp.Or(h.User, DefaultRobotUser)
	if err := s.checkNewRobotServer(h); err != nil {
		return RobotServer{}, err
	}
	h.Product, h.Datacenter = cmp.Or(h.Product, "AX42"), cmp.Or(h.Datacenter, "FSN1-DC10")
	h.Power, h.power, h.Resets = Power{On: true, Boots: 1}, &h.Power, nil
	h.ResetTypes = slices.Clone(h.ResetTypes)
	if h.ResetTypes == nil {
		h.ResetTypes = []string{"sw", "hw", "man", "power", "power_long"}
	}
	if !h.IPv4.IsValid() && !h.IPv6Only {
		h.IPv4 = s.ipv4.take().Addr()
	}
	if !h.IPv6.IsValid() {
		h.IPv6 = s.ipv6.take()
	}
	s.ipv4.reserve(hostPrefix(h.IPv4))
	s.ipv6.reserve(h.IPv6)
	s.robot.lastNumber = max(s.robot.lastNumber, h.Number)
	s.robot.servers = append(s.robot.servers, h)
	slices.SortFunc(s.robot.servers, func(a, b *robotServer) int { return cmp.Compare(a.Number, b.Number) })
	s.touch()
	return h.snapshot(), nil
}

func (s *Simulator) checkNewRobotServer(h *robotServer) error {
	switch _, absent := s.robot.server(h.Number); {
	case absent == nil:
		return fmt.Errorf("there is already a Robot server %d", h.Number)
	case s.robot.accounts[h.User] == nil:
		return fmt.Errorf("there is no Robot account %q", h.User)
	case s.ipv4.exhausted() || s.ipv6.exhausted() || s.ipv4.used[hostPrefix(h.IPv4)] || s.ipv6.used[h.IPv6]:
		return fmt.Errorf("the addresses for Robot server %d are taken", h.Number)
	}
	return nil
}

// RemoveRobotServer ends a dedicated server's contract.
func (s *Simulator) RemoveRobotServer(number int64) error {
	defer s.lock()()
	h, err := s.robot.server(number)
	if err != nil {
		return err
	}
	s.robot.servers = slices.DeleteFunc(s.robot.servers, func(other *robotServer) bool { return other == h })
	s.ipv4.release(hostPrefix(h.IPv4))
	s.ipv6.release(h.IPv6)
	s.touch()
	return nil
}

// SetRescueHostKeys tells Robot the host keys, as authorized_keys lines, with
// which a boot into the rescue system came up. See RobotServer.ReportsHostKeys.
func (s *Simulator) SetRescueHostKeys(number int64, boot int, lines []string) error {
	var keys []ssh.PublicKey
	for _, line := range lines {
		key, ok := parsePublicKey(line)
		if !ok {
			return fmt.Errorf("%q is not a public key", line)
		}
		keys = append(keys, key)
	}
	defer s.lock()()
	h, err := s.robot.server(number)
	if err == nil && h.ReportsHostKeys && h.last != nil && h.last.boot == boot {
		h.last.hostKeys = keys
	}
	return err
}
