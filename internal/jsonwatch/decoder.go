package jsonwatch

import (
	"bufio"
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
)

const (
	// maxEvent is client-go's limit on the size of an event.
	maxEvent = 16 << 20
	// backlog is how many events may wait to be passed on. Beyond that, the API server has to wait.
	backlog = 1024
	// promptBatches is how many batches in a row are not debounced. They cover the life of one object.
	promptBatches = 30
)

// decoder reads a watch, in which the API server ends each event with a newline.
type decoder struct {
	body    io.ReadCloser
	empty   runtime.Object
	options json.Options
	batches *rate.Limiter
	closed  chan struct{}

	// arrived is closed at the stream's end, once err is set.
	arrived chan event
	err     error
	// batch is what Decode has taken from there, and not passed on.
	batch []event
}

type event struct {
	Type   watch.EventType `json:"type"`
	Object runtime.Object  `json:"object"`
}

func (k Kind) newDecoder(body io.ReadCloser) *decoder {
	unmarshalers := json.JoinUnmarshalers(k.Skipped, Skip[[]metav1.ManagedFieldsEntry](), json.UnmarshalFromFunc(decodeTime))
	d := &decoder{
		body: body, empty: k.Object, batches: rate.NewLimiter(rate.Every(k.Debounce), promptBatches), closed: make(chan struct{}), arrived: make(chan event, backlog),
		options: json.JoinOptions(json.WithUnmarshalers(unmarshalers), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)),
	}
	go func() {
		d.err = d.read()
		close(d.arrived)
	}()
	return d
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
	if len(d.batch) == 0 {
		first, open := <-d.arrived
		if !open {
			return "", nil, d.err
		}
		if len(d.arrived) < backlog/2 {
			time.Sleep(d.batches.Reserve().Delay())
		}
		d.batch = []event{first}
		for range len(d.arrived) {
			// The last change keeps its place, so that resource versions keep their order.
			got := <-d.arrived
			d.batch = append(slices.DeleteFunc(d.batch, got.supersedes), got)
		}
	}
	next := d.batch[0]
	d.batch = d.batch[1:]
	return next.Type, next.Object, nil
}

// read decodes events until the stream ends or fails. An event that is cut off is no event.
func (d *decoder) read() error {
	lines := bufio.NewScanner(d.body)
	lines.Buffer(make([]byte, 64<<10), maxEvent)
	lines.Split(func(data []byte, _ bool) (int, []byte, error) {
		if line, _, whole := bytes.Cut(data, []byte("\n")); whole {
			return len(line) + 1, line, nil
		}
		return 0, nil, nil
	})
	for lines.Scan() {
		got, err := d.decode(lines.Bytes())
		if err != nil {
			return fmt.Errorf("decoding a watch event: %w", err)
		}
		select {
		case d.arrived <- got:
		case <-d.closed:
			return io.EOF
		}
	}
	return cmp.Or(lines.Err(), io.EOF)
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

// Close implements watch.Decoder. StreamWatcher calls it once.
func (d *decoder) Close() {
	close(d.closed)
	_ = d.body.Close() // Nothing is written to it.
}
