package installimage

import (
	"path"
	"regexp"
	"strings"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
)

// remotePath matches a path that installimage would download.
var remotePath = regexp.MustCompile(`^(?i:https?|ftp)://`)

// Normalize returns an install without what has no effect on it, so that two that mean the same are equal. It
// reads the values as CAPH and installimage do between them.
func Normalize(install infrav1.InstallImage) infrav1.InstallImage {
	install = *install.DeepCopy()
	if install.ImageURLCommand != "" {
		return install
	}
	install.Image = normalizeImage(install.Image)
	for i := range install.Partitions {
		p := &install.Partitions[i]
		trim(&p.Mount, &p.FileSystem)
		trim(&p.Size)
	}
	for i := range install.LogicalVolumes {
		v := &install.LogicalVolumes[i]
		trim(&v.VG, &v.Name, &v.Mount, &v.FileSystem)
		trim(&v.Size)
	}
	for i := range install.Subvolumes {
		v := &install.Subvolumes[i]
		trim(&v.Volume, &v.Subvolume, &v.Mount)
	}
	return install
}

func trim[S ~string](values ...*S) {
	for _, value := range values {
		*value = S(strings.TrimSpace(string(*value)))
	}
}

// normalizeImage leaves either a url with its scheme and a name, or a path.
func normalizeImage(image infrav1.Image) infrav1.Image {
	normal, file := infrav1.Image{Checksum: image.Checksum}, strings.TrimSpace(image.Path)
	switch {
	case image.URL != "" && image.Name != "":
		normal.URL, normal.Name = image.URL, image.Name
		if !strings.Contains(image.URL, "://") {
			normal.URL = "http://" + image.URL // As curl takes it.
		}
	case remotePath.MatchString(file):
		withoutQuery, _, _ := strings.Cut(file, "?")
		normal.URL, normal.Name = file, path.Base(withoutQuery)
	case file == "" || path.IsAbs(file) || strings.Contains(file, ":/"):
		normal.Path = file
	default:
		normal.Path = "/root/" + file // CAPH runs installimage there.
	}
	return normal
}
