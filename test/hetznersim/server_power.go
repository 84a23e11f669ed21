package hetznersim

import "cmp"

// transit shows a status until the job that it returns has ended.
func (s *server) transit(command string, status ServerStatus, apply func()) job {
	s.transition = status
	settle := func() { s.transition = "" }
	return job{command: command, locks: []resourceRef{s.ref()}, undo: settle, apply: func() {
		settle()
		apply()
	}}
}

func powerOn(c *call, srv *server, _ noBody) (reply, error) {
	switch {
	case srv.On:
		return c.act("start_server", srv.ref(), nil)
	case srv.isPrivateOnly() && len(c.privateNets(srv.ID)) == 0:
		return reply{}, refuse("service_error", "a server without a public address or a network cannot be started")
	}
	j := srv.transit("start_server", ServerStarting, func() {
		if !c.effect.StayOff {
			srv.boot()
		}
	})
	j.duration = c.sim.timing.StartServer
	return c.run(j)
}

func powerOff(c *call, srv *server, _ noBody) (reply, error) {
	if !srv.On {
		return c.act("stop_server", srv.ref(), nil)
	}
	return c.run(srv.transit("stop_server", ServerStopping, srv.halt))
}

// shutDown succeeds once the ACPI signal is sent, whatever the guest makes of it.
func shutDown(c *call, srv *server, _ noBody) (reply, error) {
	return c.act("shutdown_server", srv.ref(), func() {
		boot := srv.Boots
		c.sim.after(c.sim.timing.Shutdown, func() {
			if srv.Boots == boot {
				srv.askHalt()
			}
		})
	})
}

func reboot(c *call, srv *server, _ noBody) (reply, error) {
	return c.act("reboot_server", srv.ref(), srv.askReboot)
}

func reset(c *call, srv *server, _ noBody) (reply, error) {
	return c.act("reset_server", srv.ref(), srv.boot)
}

type rescueRequest struct {
	Type    string     `json:"type"`
	SSHKeys []idOrName `json:"ssh_keys"`
}

func enableRescue(c *call, srv *server, req rescueRequest) (reply, error) {
	keys, err := c.authorizedKeys(req.SSHKeys)
	if err := cmp.Or(err, oneOf("type", cmp.Or(req.Type, "linux64"), "linux64")); err != nil {
		return reply{}, err
	}
	if srv.isPrivateOnly() {
		return reply{}, errPrivateNetOnly()
	}
	rescue := newActivation(keys)
	a := c.start(job{command: "enable_rescue", locks: []resourceRef{srv.ref()}, apply: func() { srv.armRescue(c.sim, rescue) }})
	return createdReply(envelope{"action": c.wireAction(a), "root_password": rescue.password})
}

func disableRescue(c *call, srv *server, _ noBody) (reply, error) {
	return c.act("disable_rescue", srv.ref(), func() { srv.RescueArmed = false })
}

type serverProtectionRequest struct {
	protectionRequest
	Rebuild *bool `json:"rebuild"`
}

func protectServer(c *call, srv *server, req serverProtectionRequest) (reply, error) {
	if valueOr(req.Delete, srv.Protected) != valueOr(req.Rebuild, srv.Protected) {
		return reply{}, invalid("rebuild", "delete and rebuild must have the same value")
	}
	return serverKind().protect(c, srv, req.protectionRequest)
}
