package userdata

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
)

func padded(header string, size int) []byte {
	return []byte(header + strings.Repeat("x", size-len(header)))
}

func TestDataIsCompressedFromOneByteOverTheLimit(t *testing.T) {
	const header = "## template: jinja\n#cloud-config\n"
	text, err := Fit(padded(header, Limit))
	require.NoError(t, err)
	assert.Equal(t, string(padded(header, Limit)), text)

	text, err = Fit(padded(header, Limit+1))
	require.NoError(t, err)
	packed, err := base64.StdEncoding.Strict().DecodeString(text)
	require.NoError(t, err)
	assert.Equal(t, gzipMagic, packed[:2])

	again, err := Fit(packed)
	require.NoError(t, err)
	assert.Equal(t, text, again, "data that comes compressed is only encoded")
}

func TestIgnitionIsNeverCompressed(t *testing.T) {
	_, err := Fit(padded(`{"ignition":`, Limit+1))
	assert.True(t, reconcile.HasReason(err, infrav1.UserDataTooLargeReason))
}

func TestUTF16IsDecodedOrRefusedForWhatItIs(t *testing.T) {
	const config = "#cloud-config\nruncmd: [été]\n"
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		saved, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().Bytes([]byte(config))
		require.NoError(t, err)
		require.Len(t, saved, 58)
		text, err := Fit(saved)
		require.NoError(t, err)
		assert.Equal(t, config, text)
	}
	for _, saved := range []string{"#\x00c\x00", "\x00#\x00c", "{\"ignition\": \"\xe9\"}"} {
		_, err := Fit([]byte(saved))
		assert.True(t, reconcile.HasReason(err, infrav1.SecretInvalidReason), "%q: %v", saved, err)
	}
}
