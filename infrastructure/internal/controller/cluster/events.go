package cluster

import (
	"github.com/werft-capi/werft/infrastructure/internal/controller/pass"
	"github.com/werft-capi/werft/internal/reconcile"
)

var (
	createdEvent   = reconcile.Event{Reason: "Created", Action: "Create"}
	changedEvent   = reconcile.Event{Reason: "Changed", Action: "Update"}
	deletedEvent   = reconcile.Event{Reason: "Deleted", Action: "Delete"}
	keptEvent      = reconcile.Event{Reason: "Kept", Action: "Delete", Warning: true}
	orphansEvent   = reconcile.Event{Reason: "OrphanedServers", Action: "Observe", Warning: true}
	abandonedEvent = reconcile.Event{Reason: "Abandoned", Action: "Delete", Warning: true}
)

// note records an event if Hetzner has just accepted a request, and hands the outcome on.
func (v *visit) note(event reconcile.Event, outcome error) error {
	if what, accepted := pass.Accepted(outcome); accepted {
		event.Emit(v.Recorder, v.hetzner, "Hetzner accepted %s", what)
	}
	return outcome
}
