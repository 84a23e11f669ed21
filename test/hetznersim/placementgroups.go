package hetznersim

import (
	"cmp"
	"net/url"
)

const (
	maxPlacementGroups = 50
	maxServersPerGroup = 10
	spread             = "spread"
)

type placementGroupJSON struct {
	metaJSON
	Type    string  `json:"type"`
	Servers []int64 `json:"servers"`
}

func (p *project) wirePlacementGroup(g *PlacementGroup) placementGroupJSON {
	return placementGroupJSON{g.wire(), spread, orEmpty(g.Servers)}
}

func placementGroupKind() kind[*PlacementGroup, placementGroupJSON] {
	return kind[*PlacementGroup, placementGroupJSON]{
		name: "placement_group", wire: (*project).wirePlacementGroup,
		table:  func(p *project) table[*PlacementGroup] { return p.placementGroups },
		filter: func(q url.Values, _ *PlacementGroup) bool { return allows(q, "type", spread) },
	}
}

func placementGroupRoutes(r router) {
	k := placementGroupKind()
	k.readRoutes(r)
	r["POST /placement_groups"] = withBody(createPlacementGroup)
	r["PUT /placement_groups/{id}"] = changing(k, k.update)
	r["DELETE /placement_groups/{id}"] = deleting(k, func(c *call, g *PlacementGroup) (reply, error) {
		if len(g.Servers) > 0 {
			return reply{}, refuse("service_error", "the placement group still has servers")
		}
		c.placementGroups.remove(g.ID)
		return noContent()
	})
}

type placementGroupRequest struct {
	metaRequest
	Type string `json:"type"`
}

func createPlacementGroup(c *call, req placementGroupRequest) (reply, error) {
	if err := cmp.Or(
		oneOf("type", req.Type, spread),
		placementGroupKind().checkMeta(c.project, req.metaRequest, nil),
		withinLimit("placement_group", len(c.placementGroups)+1, maxPlacementGroups),
	); err != nil {
		return reply{}, err
	}
	g := &PlacementGroup{Meta: c.newMeta(req.metaRequest)}
	c.placementGroups.add(g)
	return createdReply(envelope{"placement_group": c.wirePlacementGroup(g), "action": nil})
}

func (p *project) groupWithRoom(id int64) (*PlacementGroup, error) {
	g, err := placementGroupKind().find(p, id)
	if err == nil && len(g.Servers) >= maxServersPerGroup {
		return nil, refuse("service_error", "placement group %d contains already %d servers", id, maxServersPerGroup)
	}
	return g, err
}

func (g *PlacementGroup) join(srv *server) {
	g.Servers, srv.PlacementGroup = withID(g.Servers, srv.ID), g.ID
}

func (p *project) leavePlacementGroup(srv *server) {
	if g := p.placementGroups.get(srv.PlacementGroup); g != nil {
		g.Servers = withoutID(g.Servers, srv.ID)
	}
	srv.PlacementGroup = 0
}

type joinGroupRequest struct {
	PlacementGroup int64 `json:"placement_group"`
}

func addToPlacementGroup(c *call, srv *server, req joinGroupRequest) (reply, error) {
	if srv.PlacementGroup != 0 {
		return reply{}, refuse("already_in_placement_group", "the server is already in a placement group")
	}
	g, err := c.groupWithRoom(req.PlacementGroup)
	if err := cmp.Or(err, srv.requireOff()); err != nil {
		return reply{}, err
	}
	// The place is taken at once, since the group is not locked against others.
	g.join(srv)
	return c.run(job{command: "add_to_placement_group", locks: []resourceRef{srv.ref()}, undo: func() { c.leavePlacementGroup(srv) }})
}

func removeFromPlacementGroup(c *call, srv *server, _ noBody) (reply, error) {
	if srv.PlacementGroup == 0 {
		return reply{}, refuse("service_error", "the server is in no placement group")
	}
	return c.act("remove_from_placement_group", srv.ref(), func() { c.leavePlacementGroup(srv) })
}
