package rescue

import (
	"net/url"
	"regexp"
	"strings"
	"unicode"
)

// Log is output from a host. It may hold secrets, so it is shown only through Redact.
type Log []string

const (
	shownLines = 40
	shownWidth = 240
	// secretLength is the length from which a line of a secret document is taken to be more than syntax.
	secretLength = 16
)

var redactions = []struct {
	pattern     *regexp.Regexp
	replacement string
}{
	{regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]|\x1b\(B`), ""},
	{regexp.MustCompile(`(://)[^/@\s]+@`), "${1}[redacted]@"},
	{regexp.MustCompile(`(://[^\s?]+)\?\S+`), "${1}?[redacted]"},
	// Bootstrap tokens, certificate keys and the lines of PEM blocks. A checksum has its algorithm before it.
	{regexp.MustCompile(`\b[a-z0-9]{6}\.[a-z0-9]{16}\b`), "[redacted]"},
	{regexp.MustCompile(`(^|[\s="'])[A-Za-z0-9+/]{60,}=*`), "${1}[redacted]"},
	{regexp.MustCompile(`(?i)((?:password|passwd|secret|token|authorization|auth-?key|api-?key)["']?\s*[:=]\s*|bearer\s+)\S.*`), "${1}[redacted]"},
}

// Redactor returns a function that removes from a line what looks like a secret, and the given ones. Of a
// secret of several lines, each longer line is removed wherever it occurs.
func Redactor(secrets ...string) func(line string) string {
	var pairs []string
	for _, secret := range secrets {
		for line := range strings.Lines(secret) {
			if line = strings.TrimSpace(line); line != "" && (len(line) >= secretLength || line == strings.TrimSpace(secret)) {
				pairs = append(pairs, line, "[redacted]")
			}
		}
	}
	known := strings.NewReplacer(pairs...)
	return func(line string) string {
		line = known.Replace(line)
		for _, redaction := range redactions {
			line = redaction.pattern.ReplaceAllString(line, redaction.replacement)
		}
		return line
	}
}

// Redact returns the end of the log, as Redactor leaves it.
func (l Log) Redact(secrets ...string) string {
	redact := Redactor(secrets...)
	var shown []string
	for _, line := range l {
		if line = printable(redact(line)); line != "" {
			shown = append(shown, line)
		}
	}
	return strings.Join(shown[max(0, len(shown)-shownLines):], "\n")
}

// URLSecrets returns the parts of a URL that may be secret, for Redact.
func URLSecrets(address string) []string {
	parsed, err := url.Parse(address)
	if err != nil {
		return []string{address}
	}
	password, _ := parsed.User.Password()
	return []string{password, parsed.RawQuery}
}

// LastLine returns the last line of a redacted log, which is where a job says why it failed.
func LastLine(text string) string {
	text = strings.TrimSpace(text)
	return printable(text[strings.LastIndexByte(text, '\n')+1:])
}

func printable(line string) string {
	runes := []rune(strings.TrimSpace(strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, line)))
	if len(runes) > shownWidth {
		return string(runes[:shownWidth]) + "..."
	}
	return string(runes)
}
