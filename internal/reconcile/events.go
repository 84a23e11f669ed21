package reconcile

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// maxEventNote is the longest text that the API server takes in an event.
const maxEventNote = 1024

// Event is a kind of event. Each package declares its own.
type Event struct {
	Reason, Action string
	Warning        bool
}

// Emit records the event on an object.
func (e Event) Emit(recorder events.EventRecorder, obj client.Object, format string, args ...any) {
	eventType := corev1.EventTypeNormal
	if e.Warning {
		eventType = corev1.EventTypeWarning
	}
	recorder.Eventf(obj, nil, eventType, e.Reason, e.Action, "%s", truncate(fmt.Sprintf(format, args...), maxEventNote))
}
