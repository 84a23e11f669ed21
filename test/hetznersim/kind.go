package hetznersim

import (
	"cmp"
	"net/url"
	"slices"
	"time"
)

// kind describes a collection, so that what all collections do is written once.
// T is the stored resource and W its wire form.
type kind[T resource, W any] struct {
	// name is the singular, as in replies. The path is its plural.
	name  string
	table func(*project) table[T]
	wire  func(*project, T) W
	// filter, if set, applies the list parameters that only this kind has.
	filter func(url.Values, T) bool
	// checkName replaces the usual rule for names.
	checkName func(string) error
}

type metaRequest struct {
	Name   string            `json:"name"`
	Labels map[string]string `json:"labels"`
}

type updateRequest struct {
	Name   *string           `json:"name"`
	Labels map[string]string `json:"labels"`
}

type protectionRequest struct {
	Delete *bool `json:"delete"`
}

type metaJSON struct {
	ID      int64             `json:"id"`
	Name    string            `json:"name"`
	Labels  map[string]string `json:"labels"`
	Created time.Time         `json:"created"`
}

type protectionJSON struct {
	Delete bool `json:"delete"`
}

func (m *Meta) wire() metaJSON {
	out := metaJSON{ID: m.ID, Name: m.Name, Labels: m.Labels, Created: m.Created}
	if out.Labels == nil {
		out.Labels = map[string]string{}
	}
	return out
}

func (k kind[T, W]) path() string { return "/" + k.name + "s" }

func (k kind[T, W]) ref(r T) resourceRef { return resourceRef{r.meta().ID, k.name} }

func (k kind[T, W]) find(p *project, id int64) (T, error) {
	var none T
	r := k.table(p).get(id)
	if r == none {
		return none, notFound(k.name)
	}
	return r, nil
}

// findIdle is find for a resource that is about to be changed.
func (k kind[T, W]) findIdle(p *project, id int64) (T, error) {
	r, err := k.find(p, id)
	switch {
	case err != nil || p.busy[id] == 0:
		return r, err
	case k.name == "network":
		return r, refuse("conflict", "the network has changed during the request, please retry")
	default:
		return r, refuse("locked", "cannot perform operation because %s is locked", k.name)
	}
}

func (k kind[T, W]) reply(p *project, r T) envelope { return envelope{k.name: k.wire(p, r)} }

func (k kind[T, W]) checkMeta(p *project, req metaRequest, self T) error {
	nameErr := between("name", len(req.Name), 1, 128)
	if k.checkName != nil {
		nameErr = k.checkName(req.Name)
	}
	if err := cmp.Or(nameErr, checkLabels(req.Labels)); err != nil {
		return err
	}
	var none T
	if other := k.table(p).named(req.Name); other != none && other != self {
		return notUnique(k.name, "name")
	}
	return nil
}

func (p *project) newMeta(req metaRequest) Meta {
	return Meta{ID: p.sim.nextID(), Name: req.Name, Labels: req.Labels, Created: p.sim.timestamp()}
}

// rename applies a PUT's name and labels. Labels are replaced as a whole.
func (k kind[T, W]) rename(p *project, r T, req updateRequest) error {
	m := r.meta()
	next := metaRequest{Name: valueOr(req.Name, m.Name), Labels: m.Labels}
	if req.Labels != nil {
		next.Labels = req.Labels
	}
	if err := k.checkMeta(p, next, r); err != nil {
		return err
	}
	m.Name, m.Labels = next.Name, next.Labels
	return nil
}

func (k kind[T, W]) update(c *call, r T, req updateRequest) (reply, error) {
	if err := k.rename(c.project, r, req); err != nil {
		return reply{}, err
	}
	return okReply(k.reply(c.project, r))
}

func (k kind[T, W]) protect(c *call, r T, req protectionRequest) (reply, error) {
	m := r.meta()
	return c.act("change_protection", k.ref(r), func() { m.Protected = valueOr(req.Delete, m.Protected) })
}

func (k kind[T, W]) get(c *call) (reply, error) {
	r, err := k.find(c.project, c.id)
	if err != nil {
		return reply{}, err
	}
	return okReply(k.reply(c.project, r))
}

func (k kind[T, W]) list(c *call) (reply, error) {
	sel, err := parseSelector("label_selector", c.query.Get("label_selector"))
	if err != nil {
		return reply{}, err
	}
	items := where(k.table(c.project), func(r T) bool {
		return allows(c.query, "name", r.meta().Name) && sel.matches(r.meta().Labels) && (k.filter == nil || k.filter(c.query, r))
	})
	err = sortBy(c.query, items, orders[T]{
		"id":      func(a, b T) int { return cmp.Compare(a.meta().ID, b.meta().ID) },
		"name":    func(a, b T) int { return cmp.Compare(a.meta().Name, b.meta().Name) },
		"created": func(a, b T) int { return a.meta().Created.Compare(b.meta().Created) },
	})
	if err != nil {
		return reply{}, err
	}
	if c.effect.EmptyList {
		items = nil
	}
	return page(c.query, k.name+"s", items, func(r T) W { return k.wire(c.project, r) })
}

func (k kind[T, W]) readRoutes(r router) {
	r["GET "+k.path()] = k.list
	r["GET "+k.path()+"/{id}"] = k.get
}

func (k kind[T, W]) actionRoutes(r router) {
	ofKind := func(a *action) bool {
		return slices.ContainsFunc(a.resources, func(ref resourceRef) bool { return ref.Type == k.name })
	}
	r["GET "+k.path()+"/actions"] = func(c *call) (reply, error) { return c.listActions(ofKind) }
	r["GET "+k.path()+"/actions/{id}"] = func(c *call) (reply, error) { return c.getAction(ofKind) }
	r["GET "+k.path()+"/{id}/actions"] = func(c *call) (reply, error) {
		subject, err := k.find(c.project, c.id)
		if err != nil {
			return reply{}, err
		}
		return c.listActions(func(a *action) bool { return slices.Contains(a.resources, k.ref(subject)) })
	}
}

// changing adapts a handler that changes the resource in the path.
func changing[T resource, W, R any](k kind[T, W], handle func(*call, T, R) (reply, error)) handler {
	return withBody(func(c *call, req R) (reply, error) {
		r, err := k.findIdle(c.project, c.id)
		if err != nil {
			return reply{}, err
		}
		return handle(c, r, req)
	})
}

// deleting adapts a handler that deletes the resource in the path.
func deleting[T resource, W any](k kind[T, W], handle func(*call, T) (reply, error)) handler {
	return changing(k, func(c *call, r T, _ noBody) (reply, error) {
		if r.meta().Protected {
			return reply{}, refuse("protected", "%s is delete protected", k.name)
		}
		return handle(c, r)
	})
}
