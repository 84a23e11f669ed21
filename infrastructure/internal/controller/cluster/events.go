package cluster

import (
	"github.com/werft-capi/werft/infrastructure/internal/cloud"
	"github.com/werft-capi/werft/infrastructure/internal/controller/pass"
)

var (
	createdEvent   = pass.Event{Reason: "Created", Action: "Create"}
	changedEvent   = pass.Event{Reason: "Changed", Action: "Update"}
	deletedEvent   = pass.Event{Reason: "Deleted", Action: "Delete"}
	keptEvent      = pass.Event{Reason: "Kept", Action: "Delete", Warning: true}
	orphansEvent   = pass.Event{Reason: "OrphanedServers", Action: "Observe", Warning: true}
	abandonedEvent = pass.Event{Reason: "Abandoned", Action: "Delete", Warning: true}
)

// note records an event if Hetzner has just accepted a request, and hands the outcome on.
func (v *visit) note(event pass.Event, outcome error) error {
	if what, accepted := cloud.Accepted(outcome); accepted {
		event.Emit(v.Recorder, v.hetzner, "Hetzner accepted %s", what)
	}
	return outcome
}
