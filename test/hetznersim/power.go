package hetznersim

import (
	"crypto/rand"
	"fmt"
	"time"

	"golang.org/x/crypto/ssh"
)

// rescueWindow is how long an armed rescue system waits for a boot.
const rescueWindow = time.Hour

// activation is one arming of the rescue system.
type activation struct {
	keys     []string
	password string
	// boot is the boot that used it up, or zero.
	boot int
	// hostKeys are that boot's, once whoever plays the machine has told us.
	hostKeys []ssh.PublicKey
}

func newActivation(keys []string) *activation { return &activation{keys: keys, password: rand.Text()} }

// machine is the power logic that cloud and Robot servers share.
type machine struct {
	power *Power
	// last is the latest activation, armed or not.
	last *activation
}

func (m *machine) armRescue(s *Simulator, armed *activation) {
	m.last, m.power.RescueArmed = armed, true
	s.after(rescueWindow, func() {
		if m.last == armed {
			m.power.RescueArmed = false
		}
	})
}

func (m *machine) boot() {
	next := Power{On: true, Boots: m.power.Boots + 1}
	if m.power.RescueArmed {
		next.Rescue, next.RescueKeys, next.RescuePassword = true, m.last.keys, m.last.password
		m.last.boot = next.Boots
	}
	*m.power = next
}

func (m *machine) halt() {
	*m.power = Power{Boots: m.power.Boots, RescueArmed: m.power.RescueArmed}
}

// askReboot and askHalt go through the guest, and do nothing unless it listens.
func (m *machine) askReboot() { m.gracefully(m.listens(), m.boot) }
func (m *machine) askHalt()   { m.gracefully(m.listens(), m.halt) }

func (m *machine) gracefully(able bool, change func()) {
	if able {
		change()
		m.power.Graceful = true
	}
}

// listens reports whether the guest would react to ACPI or Ctrl-Alt-Del.
func (m *machine) listens() bool { return m.power.On && !m.power.Hung }

func (s *Simulator) findServer(id int64) (*project, *server, error) {
	for _, p := range s.projects {
		if srv := p.servers.get(id); srv != nil {
			return p, srv, nil
		}
	}
	return nil, nil, fmt.Errorf("there is no server %d", id)
}

// changeGuest applies a change that only a running machine can make.
func (s *Simulator) changeGuest(ref MachineRef, change func(*machine)) error {
	defer s.lock()()
	var m *machine
	if ref.Robot {
		host, err := s.robot.server(ref.ID)
		if err != nil {
			return err
		}
		m = &host.machine
	} else {
		_, srv, err := s.findServer(ref.ID)
		if err != nil {
			return err
		}
		m = &srv.machine
	}
	if !m.power.On {
		return fmt.Errorf("server %d is off", ref.ID)
	}
	change(m)
	s.touch()
	return nil
}

// GuestReboot records that a machine restarts by itself. Like any boot, it goes
// into the rescue system if that is armed.
func (s *Simulator) GuestReboot(ref MachineRef) error {
	return s.changeGuest(ref, func(m *machine) { m.gracefully(true, m.boot) })
}

// GuestPowerOff records that a machine has switched itself off.
func (s *Simulator) GuestPowerOff(ref MachineRef) error {
	return s.changeGuest(ref, func(m *machine) { m.gracefully(true, m.halt) })
}

// SetHung makes the current boot ignore the cloud's shutdown and reboot, and
// Robot's software reset and power button.
func (s *Simulator) SetHung(ref MachineRef, hung bool) error {
	return s.changeGuest(ref, func(m *machine) { m.power.Hung = hung })
}

// RemoveServer makes a cloud server vanish at once, even a locked or protected one.
func (s *Simulator) RemoveServer(id int64) error {
	defer s.lock()()
	p, srv, err := s.findServer(id)
	if err != nil {
		return err
	}
	p.removeServer(srv)
	s.touch()
	return nil
}
