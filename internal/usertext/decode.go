package usertext

import (
	"bytes"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns data that starts with a byte order mark as UTF-8 without one. Windows PowerShell writes
// UTF-16 that way. Other data is returned as it is.
func Decode(data []byte) []byte {
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // Its decoders replace what is invalid.
	return decoded
}

// IsText reports whether data is UTF-8 without NUL bytes.
func IsText(data []byte) bool { return utf8.Valid(data) && !bytes.Contains(data, []byte{0}) }

// Program returns a script as UTF-8 with LF line ends. A binary, or a script with one attached, is left alone.
func Program(data []byte) string {
	if text := Decode(data); !bytes.Contains(text, []byte{0}) {
		return Lines(string(text))
	}
	return string(data)
}
