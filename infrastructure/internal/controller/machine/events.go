package machine

import "github.com/werft-capi/werft/infrastructure/internal/controller/pass"

var (
	orderedEvent   = pass.Event{Reason: "ServerOrdered", Action: "Create"}
	fallbackEvent  = pass.Event{Reason: "FallbackChosen", Action: "Create", Warning: true}
	goneEvent      = pass.Event{Reason: "ServerNotFound", Action: "Observe", Warning: true}
	deletingEvent  = pass.Event{Reason: "ServerDeleting", Action: "Delete"}
	abandonedEvent = pass.Event{Reason: "Abandoned", Action: "Delete", Warning: true}
)
