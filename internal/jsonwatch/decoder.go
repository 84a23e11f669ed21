package jsonwatch

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/time/rate"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/clock"
)

const (
	// readSize is the most that one read takes.
	readSize = 1 << 20
	// promptReads is how many reads in a row are not debounced. They cover the life of one object.
	promptReads = 30
)

// decoder reads a watch, in which the API server ends each event with a newline.
type decoder struct {
	body    io.ReadCloser
	empty   runtime.Object
	options json.Options
	clock   clock.Clock
	reads   *rate.Limiter

	// unread is the start of an event. behind is true if more may have arrived already.
	unread []byte
	behind bool
	// events have been read and not passed on, and err follows them.
	events []event
	err    error
}

type event struct {
	Type   watch.EventType `json:"type"`
	Object runtime.Object  `json:"object"`
}

func (k Kind) newDecoder(body io.ReadCloser, clock clock.Clock) *decoder {
	unmarshalers := json.JoinUnmarshalers(k.Skipped, Skip[[]metav1.ManagedFieldsEntry](), json.UnmarshalFromFunc(decodeTime))
	return &decoder{
		body: body, empty: k.Object, clock: clock, reads: rate.NewLimiter(rate.Every(k.Debounce), promptReads),
		options: json.JoinOptions(json.WithUnmarshalers(unmarshalers), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)),
	}
}

// decodeTime does what metav1.Time does, without starting encoding/json for each time.
func decodeTime(decoder *jsontext.Decoder, t *metav1.Time) error {
	token, err := decoder.ReadToken()
	if err != nil || token.Kind() == 'n' {
		return err
	}
	parsed, err := time.Parse(time.RFC3339, token.String())
	t.Time = parsed.Local()
	return err
}

// Decode implements watch.Decoder.
func (d *decoder) Decode() (watch.EventType, runtime.Object, error) {
	for len(d.events) == 0 {
		if d.err != nil {
			return "", nil, d.err
		}
		d.read()
	}
	next := d.events[0]
	d.events[0], d.events = event{}, d.events[1:]
	return next.Type, next.Object, nil
}

// read takes what has arrived. An event that is cut off by the stream's end is no event.
func (d *decoder) read() {
	if now := d.clock.Now(); !d.behind {
		d.clock.Sleep(d.reads.ReserveN(now, 1).DelayFrom(now))
	}
	buffer := slices.Grow(d.unread, readSize)
	n, err := d.body.Read(buffer[len(d.unread) : len(d.unread)+readSize])
	rest := buffer[:len(d.unread)+n]
	for d.err = err; ; {
		line, after, whole := bytes.Cut(rest, []byte("\n"))
		if !whole {
			break
		}
		got, err := d.decode(line)
		if rest = after; err != nil {
			d.err = fmt.Errorf("decoding a watch event: %w", err)
			return
		}
		// The last change keeps its place, so that resource versions keep their order.
		d.events = append(slices.DeleteFunc(d.events, got.supersedes), got)
	}
	d.unread, d.behind = append(buffer[:0], rest...), len(rest) > 0 || n == readSize
}

func (d *decoder) decode(line []byte) (event, error) {
	got := event{Object: d.empty.DeepCopyObject()}
	err := json.Unmarshal(line, &got, d.options)
	if err != nil || got.Type == watch.Error {
		if failure := (event{Object: &metav1.Status{}}); json.Unmarshal(line, &failure, d.options) == nil && failure.Type == watch.Error {
			got, err = failure, nil
		}
	}
	if err != nil || got.Object == nil {
		return got, cmp.Or(err, io.ErrUnexpectedEOF)
	}
	got.Object.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{}) // As in a list.
	return got, nil
}

// supersedes reports whether both events change the same object.
func (e event) supersedes(earlier event) bool {
	now, _ := e.Object.(metav1.Object)
	before, _ := earlier.Object.(metav1.Object)
	return e.Type == watch.Modified && earlier.Type == watch.Modified && now.GetUID() == before.GetUID()
}

// Close implements watch.Decoder.
func (d *decoder) Close() { _ = d.body.Close() } // Nothing is written to it.
