package machine

import "github.com/werft-capi/werft/internal/reconcile"

var (
	orderedEvent   = reconcile.Event{Reason: "ServerOrdered", Action: "Create"}
	fallbackEvent  = reconcile.Event{Reason: "FallbackChosen", Action: "Create", Warning: true}
	goneEvent      = reconcile.Event{Reason: "ServerNotFound", Action: "Observe", Warning: true}
	deletingEvent  = reconcile.Event{Reason: "ServerDeleting", Action: "Delete"}
	abandonedEvent = reconcile.Event{Reason: "Abandoned", Action: "Delete", Warning: true}
)
