// Package userdata fits bootstrap data into a cloud server's user data.
package userdata

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"slices"
	"sync"
	"unicode/utf8"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
	"github.com/werft-capi/werft/internal/usertext"
)

// Limit is the most that Hetzner takes, in bytes.
const Limit = 32 << 10

// Decode returns bootstrap data without a byte order mark, and in UTF-8 if it was saved in UTF-16. It
// refuses data that is neither text nor compressed, with which a server would boot and do nothing.
func Decode(data []byte) ([]byte, error) {
	data = usertext.Decode(data)
	// A script or a MIME archive may have parts in any encoding.
	if usertext.IsText(data) || bytes.HasPrefix(data, gzipMagic) || forCloudInit(data) {
		return data, nil
	}
	return nil, reconcile.Waitf(infrav1.SecretInvalidReason, "the bootstrap data is neither UTF-8 text nor gzip: save it as UTF-8 in the Machine's bootstrap Secret")
}

// Fit returns data as Hetzner's API takes it: as text, within Limit. Hetzner decodes nothing, but
// cloud-init's datasource for Hetzner undoes base64 and cloud-init then undoes gzip. Ignition and Talos
// are not known to, so their data is never touched.
func Fit(data []byte) (string, error) {
	data, err := Decode(data)
	if err != nil {
		return "", err
	}
	if len(data) <= Limit && utf8.Valid(data) {
		return string(data), nil
	}
	packed := data
	if !bytes.HasPrefix(data, gzipMagic) {
		if !forCloudInit(data) {
			return "", reconcile.Waitf(infrav1.UserDataTooLargeReason,
				"the bootstrap data is %d bytes, Hetzner takes %d bytes of text, and only cloud-init's formats can be compressed: %s", len(data), Limit, advice)
		}
		packed = compress(data)
	}
	text := base64.StdEncoding.EncodeToString(packed)
	if len(text) > Limit {
		return "", reconcile.Waitf(infrav1.UserDataTooLargeReason,
			"the bootstrap data is %d bytes when compressed and encoded, and Hetzner takes %d: %s", len(text), Limit, advice)
	}
	return text, nil
}

const advice = "move large files from the bootstrap configuration into the image, or download them at boot"

var gzipMagic = []byte{0x1f, 0x8b}

func forCloudInit(data []byte) bool {
	return slices.ContainsFunc([]string{"#cloud-config", "## template:", "#!", "#include", "#cloud-boothook", "Content-Type:"}, func(header string) bool {
		return bytes.HasPrefix(bytes.TrimSpace(data), []byte(header))
	})
}

// minBlock is the size from which a block repays its header.
const minBlock = 4 << 10

// writers holds gzip writers, each of which takes a megabyte.
var writers = sync.Pool{New: func() any {
	writer, _ := gzip.NewWriterLevel(nil, gzip.BestCompression) // The level is valid.
	return writer
}}

// compress cannot fail: a Buffer takes every write.
func compress(data []byte) []byte {
	var packed bytes.Buffer
	writer, _ := writers.Get().(*gzip.Writer)
	defer writers.Put(writer)
	writer.Reset(&packed)
	// Each part of an archive starts a new block, since keys and code compress best with a Huffman code of their own.
	for part := range bytes.SplitAfterSeq(data, []byte("\r\n--")) {
		if _, _ = writer.Write(part); len(part) >= minBlock {
			_ = writer.Flush()
		}
	}
	_ = writer.Close()
	return packed.Bytes()
}
