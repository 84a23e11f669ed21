package usertext

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyWhatAnEditorAddsIsRemoved(t *testing.T) {
	const saved = "\uFEFF one\r\n\ttwo\r\uFEFF three\r\n"
	assert.Equal(t, " one\r\n\ttwo\r\uFEFF three\r\n", TrimBOM(saved))
	assert.Equal(t, " one\n\ttwo\r\uFEFF three\n", Lines(saved))
	assert.Equal(t, "one\n\ttwo\r\uFEFF three", Value(saved))
	assert.Empty(t, Value([]byte("\uFEFF\r\n")))
}

func TestBool(t *testing.T) {
	for text, want := range map[string]bool{"true": true, "True": true, "\uFEFF tRUE\r\n": true, "false": false, "FALSE\n": false} {
		got, err := Bool(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "ture", "yes", `"true"`} {
		_, err := Bool(text)
		assert.Error(t, err, text)
	}
}
