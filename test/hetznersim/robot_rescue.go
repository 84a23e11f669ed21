package hetznersim

import (
	"slices"

	"golang.org/x/crypto/ssh"
)

// rescueJSON has two fields whose type varies: they are the choices while the
// rescue system is inactive, and the chosen value otherwise.
type rescueJSON struct {
	hostJSON
	OS             any        `json:"os"`
	Arch           any        `json:"arch"`
	Active         bool       `json:"active"`
	Password       *string    `json:"password"`
	AuthorizedKeys []envelope `json:"authorized_key"`
	HostKeys       []envelope `json:"host_key"`
}

var rescueSystems = []string{"linux", "vkvm"}

func onBootable(handle hostHandler) func(*robotCall) (reply, error) {
	return onHost(func(c *robotCall, h *robotServer) (reply, error) {
		if h.InProcess {
			return reply{}, refuse("BOOT_NOT_AVAILABLE", "No boot configuration available for this server")
		}
		return handle(c, h)
	})
}

func (c *robotCall) wireActivation(h *robotServer) rescueJSON {
	out := rescueJSON{
		hostJSON: h.wireHost(), OS: "linux", Arch: 64, Active: h.RescueArmed,
		HostKeys: convert(h.last.hostKeys, func(k ssh.PublicKey) envelope { return envelope{"key": describeKey(k)} }),
		AuthorizedKeys: convert(h.last.keys, func(line string) envelope {
			key, _ := parsePublicKey(line)
			described := describeKey(key)
			if i := c.keyIndex(described.Fingerprint); i >= 0 {
				described.Name = c.sim.robot.keys[i].Name
			}
			return envelope{"key": described}
		}),
	}
	if h.RescueArmed {
		out.Password = &h.last.password
	}
	return out
}

func getRescue(c *robotCall, h *robotServer) (reply, error) {
	if h.RescueArmed {
		return getLastRescue(c, h)
	}
	return okReply(envelope{"rescue": rescueJSON{
		hostJSON: h.wireHost(), OS: rescueSystems, Arch: []int{64}, AuthorizedKeys: []envelope{}, HostKeys: []envelope{},
	}})
}

func getLastRescue(c *robotCall, h *robotServer) (reply, error) {
	if h.last == nil {
		return reply{}, refuse("NOT_FOUND", "The rescue system has never been activated")
	}
	return okReply(envelope{"rescue": c.wireActivation(h)})
}

func activateRescue(c *robotCall, h *robotServer) (reply, error) {
	if _, err := c.field("os", func(os string) bool { return os == "linux" }); err != nil {
		return reply{}, err
	}
	var keys []string
	for _, fingerprint := range slices.Concat(c.form["authorized_key[]"], c.form["authorized_key"]) {
		i := c.keyIndex(fingerprint)
		if i < 0 {
			return reply{}, robotInvalid("authorized_key", false)
		}
		keys = append(keys, c.sim.robot.keys[i].PublicKey)
	}
	if h.RescueArmed {
		return reply{}, refuse("BOOT_ALREADY_ENABLED", "A boot configuration is already active")
	}
	h.armRescue(c.sim, newActivation(keys))
	return getLastRescue(c, h)
}

func deactivateRescue(c *robotCall, h *robotServer) (reply, error) {
	h.RescueArmed = false
	return getRescue(c, h)
}
