package hetznersim_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	sim "github.com/werft-capi/werft/test/hetznersim"
)

var numericSegment = regexp.MustCompile(`/\d+`)

// specification is nil unless HCLOUD_OPENAPI names Hetzner's OpenAPI file.
var specification = sync.OnceValues(func() (*openapi3.T, error) {
	path := os.Getenv("HCLOUD_OPENAPI")
	if path == "" {
		return nil, nil
	}
	doc, err := openapi3.NewLoader().LoadFromFile(path)
	if err != nil {
		return nil, err
	}
	applyLaterChanges(doc)
	return doc, nil
})

func replySchema(r *openapi3.ResponseRef) *openapi3.Schema {
	if media := r.Value.Content.Get("application/json"); media != nil {
		return media.Schema.Value
	}
	return nil
}

// applyLaterChanges brings the file of May 2026 up to date with Hetzner's changelog.
func applyLaterChanges(doc *openapi3.T) {
	seen := map[*openapi3.Schema]bool{}
	for _, item := range doc.Paths.Map() {
		for _, operation := range item.Operations() {
			for _, response := range operation.Responses.Map() {
				walk(replySchema(response), seen, updateSchema)
			}
		}
	}
	deletion := doc.Paths.Value("/load_balancers/{id}").Delete.Responses
	deletion.Delete("204")
	deletion.Set("201", doc.Paths.Value("/servers/{id}/actions/poweron").Post.Responses.Status(http.StatusCreated))
	// This one is ours: the file does not say whether the list of actions is paged,
	// so the simulator assumes the worse.
	doc.Paths.Value("/actions").Get.Responses = doc.Paths.Value("/servers/actions").Get.Responses
}

func walk(s *openapi3.Schema, seen map[*openapi3.Schema]bool, visit func(*openapi3.Schema)) {
	if s == nil || seen[s] {
		return
	}
	seen[s] = true
	children := slices.Concat(s.AllOf, s.OneOf, s.AnyOf, openapi3.SchemaRefs{s.Items})
	for _, property := range s.Properties {
		children = append(children, property)
	}
	for _, child := range children {
		if child != nil {
			walk(child.Value, seen, visit)
		}
	}
	visit(s)
}

func updateSchema(s *openapi3.Schema) {
	has := func(name string) bool { return s.Properties[name] != nil }
	remove := func(name string) {
		delete(s.Properties, name)
		s.Required = slices.DeleteFunc(s.Required, func(r string) bool { return r == name })
	}
	object := openapi3.NewObjectSchema
	// The file's discriminators point at schemas that it has inlined. oneOf decides alone.
	s.Discriminator = nil
	remove("datacenter")
	if has("deprecated") {
		remove("deprecated")
		s.WithProperty("deprecation", object().WithNullable().
			WithProperty("announced", openapi3.NewDateTimeSchema()).WithProperty("unavailable_after", openapi3.NewDateTimeSchema()))
	}
	if has("assignee_type") {
		s.WithProperty("assignee_type", openapi3.NewStringSchema().WithEnum("server", "load_balancer", "unassigned"))
	}
	if has("linux_device") {
		s.WithProperty("assignee", object().WithNullable().WithProperty("id", openapi3.NewInt64Schema()).WithProperty("type", openapi3.NewStringSchema()))
	}
	if has("enabled") && has("ipv4") {
		for _, family := range []string{"ipv4", "ipv6"} {
			s.Properties[family].Value.WithProperty("id", openapi3.NewInt64Schema()).WithProperty("blocked", openapi3.NewBoolSchema())
		}
	}
}

func checkReply(resp *http.Response, body []byte) error {
	doc, err := specification()
	path, isCloud := strings.CutPrefix(resp.Request.URL.Path, sim.CloudPath)
	if doc == nil || !isCloud || resp.Header.Get("Content-Type") == "text/html" {
		return err
	}
	var operation *openapi3.Operation
	if item := doc.Paths.Value(numericSegment.ReplaceAllString(path, "/{id}")); item != nil {
		operation = item.GetOperation(resp.Request.Method)
	}
	if resp.StatusCode >= http.StatusBadRequest {
		operation = doc.Paths.Value("/servers").Get // All errors have one shape, even for unknown routes.
	}
	if operation == nil {
		return errors.New("Hetzner has no such route")
	}
	response := operation.Responses.Status(resp.StatusCode)
	if response == nil {
		response = operation.Responses.Value(fmt.Sprintf("%dxx", resp.StatusCode/100))
	}
	if response == nil {
		return fmt.Errorf("the route has no status %d", resp.StatusCode)
	}
	schema := replySchema(response)
	if schema == nil {
		if len(body) > 0 {
			return errors.New("the reply should be empty")
		}
		return nil
	}
	var value any
	if err := json.Unmarshal(body, &value); err != nil {
		return err
	}
	return errors.Join(schema.VisitJSON(value, openapi3.SetSchemaErrorMessageCustomizer(brief)), checkKnownFields([]*openapi3.Schema{schema}, value, ""))
}

func brief(e *openapi3.SchemaError) string { return fmt.Sprint(e.JSONPointer(), " ", e.Reason) }

func alternatives(schemas []*openapi3.Schema) []*openapi3.Schema {
	all := slices.Clone(schemas)
	for i := 0; i < len(all); i++ {
		for _, part := range slices.Concat(all[i].AllOf, all[i].OneOf, all[i].AnyOf) {
			all = append(all, part.Value)
		}
	}
	return all
}

// checkKnownFields catches a misspelt optional field, which the schemas allow.
func checkKnownFields(schemas []*openapi3.Schema, value any, path string) (err error) {
	schemas = alternatives(schemas)
	collect := func(pick func(*openapi3.Schema) *openapi3.SchemaRef) (found []*openapi3.Schema) {
		for _, s := range schemas {
			if ref := pick(s); ref != nil {
				found = append(found, ref.Value)
			}
		}
		return found
	}
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			err = errors.Join(err, checkKnownFields(collect(func(s *openapi3.Schema) *openapi3.SchemaRef { return s.Items }), item, path))
		}
	case map[string]any:
		if !slices.ContainsFunc(schemas, func(s *openapi3.Schema) bool { return len(s.Properties) > 0 }) {
			return nil
		}
		for name, field := range v {
			known := collect(func(s *openapi3.Schema) *openapi3.SchemaRef { return s.Properties[name] })
			if len(known) == 0 {
				return fmt.Errorf("Hetzner has no field %s.%s", path, name)
			}
			err = errors.Join(err, checkKnownFields(known, field, path+"."+name))
		}
	}
	return err
}

func TestValidationNoticesWrongReplies(t *testing.T) {
	t.Parallel()
	doc, err := specification()
	require.NoError(t, err)
	if doc == nil {
		t.Skip("HCLOUD_OPENAPI does not name Hetzner's OpenAPI file")
	}
	check := func(status int, body string) error {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "/v1/placement_groups/1", nil)
		require.NoError(t, err)
		return checkReply(&http.Response{Request: req, StatusCode: status}, []byte(body))
	}
	const good = `{"placement_group":{"id":1,"name":"a","labels":{},"type":"spread","created":"2026-01-01T00:00:00Z","servers":[]}}`
	require.NoError(t, check(200, good))
	assert.Error(t, check(201, good))
	assert.Error(t, check(404, good))
	assert.Error(t, check(200, strings.Replace(good, `[]`, `null`, 1)))
	assert.Error(t, check(200, strings.Replace(good, `"name":"a",`, ``, 1)))
	assert.Error(t, check(200, strings.Replace(good, `"name"`, `"title":1,"name"`, 1)))
}
