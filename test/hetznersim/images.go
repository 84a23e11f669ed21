package hetznersim

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
	"time"
)

const (
	imageSystem    = "system"
	imageSnapshot  = "snapshot"
	imageAvailable = "available"
)

// systemImages are shared by all simulators, and never changed.
var systemImages = func() (images table[*Image]) {
	for _, name := range []string{"ubuntu-20.04", "ubuntu-22.04", "ubuntu-24.04", "debian-12", "debian-13", "rocky-9", "fedora-43"} {
		flavor, version, _ := strings.Cut(name, "-")
		for _, architecture := range []string{archX86, archARM} {
			image := &Image{
				Meta: Meta{ID: int64(161_000_001 + len(images)), Name: name, Created: time.Date(2024, time.April, 25, 12, 0, 0, 0, time.UTC)},
				Type: imageSystem, Architecture: architecture, Status: imageAvailable, DiskGB: 5,
				Description: strings.ToUpper(flavor[:1]) + flavor[1:] + " " + version, OSFlavor: flavor, OSVersion: version,
			}
			if name == "ubuntu-20.04" {
				image.Deprecation = &retired
			}
			images = append(images, image)
		}
	}
	return images
}()

func (p *project) visibleImages() table[*Image] { return slices.Concat(systemImages, p.images) }

func imageKind() kind[*Image, imageJSON] {
	return kind[*Image, imageJSON]{
		name: "image", table: (*project).visibleImages, wire: func(_ *project, i *Image) imageJSON { return i.wire() },
		filter: func(q url.Values, i *Image) bool {
			return allows(q, "type", i.Type) && allows(q, "status", i.Status) && allows(q, "architecture", i.Architecture) &&
				!q.Has("bound_to") && (i.Deprecation == nil || q.Get("include_deprecated") == "true")
		},
	}
}

func imageRoutes(r router) {
	k := imageKind()
	k.readRoutes(r)
	k.actionRoutes(r)
	r["PUT /images/{id}"] = snapshotsOnly(changing(k, updateImage))
	r["POST /images/{id}/actions/change_protection"] = snapshotsOnly(changing(k, k.protect))
	r["DELETE /images/{id}"] = snapshotsOnly(deleting(k, func(c *call, i *Image) (reply, error) {
		c.images.remove(i.ID)
		return noContent()
	}))
}

func snapshotsOnly(next handler) handler {
	return func(c *call) (reply, error) {
		if i := c.visibleImages().get(c.id); i != nil && i.Type != imageSnapshot {
			return reply{}, refuse("forbidden", "only snapshots can be changed")
		}
		return next(c)
	}
}

type imageRequest struct {
	Description *string           `json:"description"`
	Type        string            `json:"type"`
	Labels      map[string]string `json:"labels"`
}

func (r imageRequest) check() error {
	return cmp.Or(oneOf("type", cmp.Or(r.Type, imageSnapshot), imageSnapshot), checkLabels(r.Labels))
}

func updateImage(c *call, i *Image, req imageRequest) (reply, error) {
	if err := req.check(); err != nil {
		return reply{}, err
	}
	i.Description = valueOr(req.Description, i.Description)
	if req.Labels != nil {
		i.Labels = req.Labels
	}
	return okReply(imageKind().reply(c.project, i))
}

func createImage(c *call, srv *server, req imageRequest) (reply, error) {
	if err := req.check(); err != nil {
		return reply{}, err
	}
	image := &Image{
		Meta: c.newMeta(metaRequest{Labels: req.Labels}), Type: imageSnapshot, Status: "creating",
		Architecture: srv.Image.Architecture, OSFlavor: srv.Image.OSFlavor, DiskGB: known(serverTypes, srv.Type).diskGB,
		Description: valueOr(req.Description, "snapshot of "+srv.Name),
	}
	c.images.add(image)
	a := c.start(job{
		command: "create_image", locks: []resourceRef{srv.ref(), imageKind().ref(image)},
		apply: func() { image.Status = imageAvailable },
		undo:  func() { c.images.remove(image.ID) },
	})
	return createdReply(envelope{"image": image.wire(), "action": c.wireAction(a)})
}

// bootImage finds the image for a server type. A name is looked up within the
// type's architecture.
func (p *project) bootImage(ref idOrName, t serverType) (*Image, error) {
	named := where(p.visibleImages(), func(i *Image) bool { return ref.is(i.ID, i.Name) })
	fitting := where(named, func(i *Image) bool { return i.Architecture == t.architecture() })
	switch {
	case len(named) == 0:
		return nil, invalid("image", "image not found")
	case len(fitting) == 0:
		return nil, invalid("image", "the image's architecture does not match the server type's")
	case fitting[0].Status != imageAvailable || p.sim.hasEnded(fitting[0].Deprecation):
		return nil, invalid("image", "image is not available")
	case fitting[0].DiskGB > t.diskGB:
		return nil, invalid("image", "image disk is bigger than server type disk")
	}
	return fitting[0], nil
}

type imageJSON struct {
	metaJSON
	Name         *string          `json:"name"`
	Type         string           `json:"type"`
	Status       string           `json:"status"`
	Description  string           `json:"description"`
	Architecture string           `json:"architecture"`
	ImageSize    *float64         `json:"image_size"`
	DiskSize     int              `json:"disk_size"`
	CreatedFrom  *entry           `json:"created_from"`
	BoundTo      *int64           `json:"bound_to"`
	OSFlavor     string           `json:"os_flavor"`
	OSVersion    *string          `json:"os_version"`
	RapidDeploy  bool             `json:"rapid_deploy"`
	Protection   protectionJSON   `json:"protection"`
	Deprecation  *deprecationJSON `json:"deprecation"`
	Deleted      *time.Time       `json:"deleted"`
}

func (i *Image) wire() imageJSON {
	out := imageJSON{
		metaJSON: i.Meta.wire(), Name: orNull(i.Name), Type: i.Type, Status: i.Status, Description: i.Description,
		Architecture: i.Architecture, DiskSize: i.DiskGB, OSFlavor: i.OSFlavor, OSVersion: orNull(i.OSVersion),
		RapidDeploy: i.Type == imageSystem, Protection: protectionJSON{i.Protected}, Deprecation: (*deprecationJSON)(i.Deprecation),
	}
	if i.Type == imageSnapshot && i.Status == imageAvailable {
		out.ImageSize = new(1.25)
	}
	return out
}
