package hetznersim

import (
	"cmp"
	"fmt"
	"net/url"
)

type volumeJSON struct {
	metaJSON
	Size        int            `json:"size"`
	Status      string         `json:"status"`
	Location    location       `json:"location"`
	Format      *string        `json:"format"`
	LinuxDevice string         `json:"linux_device"`
	Protection  protectionJSON `json:"protection"`
	Server      *int64         `json:"server"`
	Assignee    *resourceRef   `json:"assignee"`
}

func wireVolume(_ *project, v *Volume) volumeJSON {
	out := volumeJSON{
		metaJSON: v.wire(), Size: v.SizeGB, Status: "available", Location: known(locations, v.Location), Format: orNull(v.Format),
		LinuxDevice: fmt.Sprintf("/dev/disk/by-id/scsi-0HC_Volume_%d", v.ID), Protection: protectionJSON{v.Protected}, Server: orNull(v.Server),
	}
	if v.Server != 0 {
		out.Assignee = &resourceRef{v.Server, "server"}
	}
	return out
}

func volumeKind() kind[*Volume, volumeJSON] {
	return kind[*Volume, volumeJSON]{
		name: "volume", table: func(p *project) table[*Volume] { return p.volumes }, wire: wireVolume,
		filter: func(q url.Values, _ *Volume) bool { return allows(q, "status", "available") },
	}
}

func volumeRoutes(r router) {
	k := volumeKind()
	k.readRoutes(r)
	k.actionRoutes(r)
	r["POST /volumes"] = withBody(createVolume)
	r["PUT /volumes/{id}"] = changing(k, k.update)
	r["POST /volumes/{id}/actions/attach"] = changing(k, attachVolume)
	r["POST /volumes/{id}/actions/detach"] = changing(k, detachVolume)
	r["POST /volumes/{id}/actions/change_protection"] = changing(k, k.protect)
	r["DELETE /volumes/{id}"] = deleting(k, func(c *call, v *Volume) (reply, error) {
		if v.Server != 0 {
			return reply{}, refuse("service_error", "the volume is still attached to a server")
		}
		c.volumes.remove(v.ID)
		return noContent()
	})
}

type attachVolumeRequest struct {
	Server int64 `json:"server"`
}

type volumeRequest struct {
	metaRequest
	attachVolumeRequest
	Size     int      `json:"size"`
	Format   string   `json:"format"`
	Location idOrName `json:"location"`
}

func createVolume(c *call, req volumeRequest) (reply, error) {
	k := volumeKind()
	locationName, srv, err := c.locationOrServer(req.Location, req.Server)
	if err := cmp.Or(
		between("size", req.Size, 10, 10240), oneOf("format", cmp.Or(req.Format, "ext4"), "ext4", "xfs"), err,
		k.checkMeta(c.project, req.metaRequest, nil), withinLimit("volume", len(c.volumes)+1, c.quota.Volumes),
	); err != nil {
		return reply{}, err
	}
	v := &Volume{Meta: c.newMeta(req.metaRequest), SizeGB: req.Size, Location: locationName, Format: req.Format}
	c.volumes.add(v)
	create := c.start(job{command: "create_volume", locks: []resourceRef{k.ref(v)}, undo: func() { c.volumes.remove(v.ID) }})
	next := []actionJSON{}
	if srv != nil {
		next = append(next, c.wireAction(c.start(v.attachment(srv))))
	}
	return createdReply(envelope{"volume": wireVolume(c.project, v), "action": c.wireAction(create), "next_actions": next})
}

func (v *Volume) checkAttachable(locationName string) error {
	switch {
	case v.Server != 0:
		return refuse("volume_already_attached", "volume %d is already attached to a server", v.ID)
	case v.Location != locationName:
		return invalid("volumes", "volume %d is in another location than the server", v.ID)
	}
	return nil
}

func (v *Volume) attachment(srv *server) job {
	return job{command: "attach_volume", locks: []resourceRef{volumeKind().ref(v), srv.ref()}, apply: func() { v.Server = srv.ID }}
}

func attachVolume(c *call, v *Volume, req attachVolumeRequest) (reply, error) {
	srv, err := serverKind().findIdle(c.project, req.Server)
	if err != nil {
		return reply{}, err
	}
	if err := v.checkAttachable(srv.Location); err != nil {
		return reply{}, err
	}
	return c.run(v.attachment(srv))
}

func detachVolume(c *call, v *Volume, _ noBody) (reply, error) {
	if v.Server == 0 {
		return reply{}, refuse("service_error", "the volume is not attached")
	}
	srv, err := serverKind().findIdle(c.project, v.Server)
	if err != nil {
		return reply{}, err
	}
	return c.run(job{command: "detach_volume", locks: []resourceRef{volumeKind().ref(v), srv.ref()}, apply: func() { v.Server = 0 }})
}
