package usertext

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyWhatAnEditorAddsIsRemoved(t *testing.T) {
	const saved = "\uFEFF one\r\n\ttwo\r\uFEFF three\r\n"
	assert.Equal(t, " one\r\n\ttwo\r\uFEFF three\r\n", TrimBOM(saved))
	assert.Equal(t, " one\n\ttwo\r\uFEFF three\n", Lines(saved))
	assert.Equal(t, "one\n\ttwo\r\uFEFF three", Value(saved))
	assert.Empty(t, Value([]byte("\uFEFF\r\n")))
}
