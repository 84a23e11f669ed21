package usertext

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestDecodeGoesByTheByteOrderMark(t *testing.T) {
	for saved, want := range map[string]string{
		"": "", "a": "a", "\uFEFFa\u00e9": "a\u00e9", "\xff\xfea\x00\xe9\x00": "a\u00e9", "\xfe\xff\x00a\x00\xe9": "a\u00e9",
		"\xff\xfea\x00\n": "a\uFFFD", "\xff\xfe": "", "a\x00b\x00": "a\x00b\x00", "\x1f\x8b\xff": "\x1f\x8b\xff",
	} {
		assert.Equal(t, want, string(Decode([]byte(saved))), "%q", saved)
	}
}

func TestProgramChangesScriptsOnly(t *testing.T) {
	for _, saved := range []string{"#!a\r\nb\r\n", "\uFEFF#!a\nb\r\n", "\xff\xfe#\x00!\x00a\x00\r\x00\n\x00b\x00\n\x00"} {
		assert.Equal(t, "#!a\nb\n", Program([]byte(saved)), "%q", saved)
	}
	for _, binary := range []string{"\x7fELF\x00\r\n", "#!/bin/sh\nexit\n\x1f\x8b\x00\r\n"} {
		assert.Equal(t, binary, Program([]byte(binary)))
	}
}
