// Package usertext undoes what editors and shells add to the text that people save.
package usertext

import (
	"strconv"
	"strings"
)

// TrimBOM returns text without the byte order mark that an editor on Windows puts first.
func TrimBOM(text string) string {
	return strings.TrimPrefix(text, "\uFEFF")
}

// Lines is for text in which white space counts, such as a script. It drops the byte order mark and turns CRLF into LF.
func Lines(text string) string {
	return strings.ReplaceAll(TrimBOM(text), "\r\n", "\n")
}

// Value is for a token, a key or a document. It is Lines without the surrounding white space.
func Value[T ~string | ~[]byte](text T) T {
	return T(strings.TrimSpace(Lines(string(text))))
}

// Bool reads "true" or "false" in any letter case. Other text, the empty one too, is an error.
func Bool(text string) (bool, error) {
	return strconv.ParseBool(strings.ToLower(Value(text)))
}
