package runner

import (
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/werft-capi/werft/test/bench/figure"
	"github.com/werft-capi/werft/test/bench/link"
	"github.com/werft-capi/werft/test/bench/report"
)

func TestTurns(t *testing.T) {
	var machine turns
	var tickets []*ticket
	for _, turn := range []link.Turn{link.Alone, link.Shared, link.Shared, link.Alone, link.Shared, link.Resting} {
		tickets = append(tickets, machine.ask(turn))
	}
	// One letter for each ticket: granted or waiting.
	for i, want := range []string{"gwwwwg", "gggwwg", "gggwwg", "ggggwg", "gggggg"} {
		got := ""
		for _, ticket := range tickets {
			got += map[bool]string{true: "g", false: "w"}[ticket.granted.Err() != nil]
		}
		assert.Equal(t, want, got, "after %d releases", i)
		machine.release(tickets[i])
	}
}

func TestOneScenarioCannotSilenceAnother(t *testing.T) {
	measured := figure.Number("Requests", 7)
	say := func(m link.Message) string {
		line, err := m.Line()
		require.NoError(t, err)
		return "printf %s '" + line + "';"
	}
	job := func(name string, patience time.Duration, script string) Job {
		return Job{Name: name, Command: []string{"sh", "-c", script}, Dir: t.TempDir(), Log: io.Discard, Turn: link.Alone, Patience: patience}
	}
	measure := say(link.Message{Figure: &measured})

	var order []string
	outcomes := Run(t.Context(), []Job{
		job("yields", time.Minute, say(link.Message{Turn: link.Alone})+"read -r _;"+measure),
		job("fails", time.Minute, measure+"exit 3"),
		job("hangs", 10*time.Millisecond, "read -r _"),
		job("mute", time.Minute, "true"),
	}, func(o report.Outcome) { order = append(order, o.Scenario) })

	assert.Equal(t, []report.Outcome{
		{Scenario: "yields", Figures: []figure.Figure{measured}},
		{Scenario: "fails", Figures: []figure.Figure{measured}, Failure: "exit status 3"},
		{Scenario: "hangs", Failure: "a turn took more than 10ms"},
		{Scenario: "mute", Failure: "it reported no figures"},
	}, outcomes)
	assert.Equal(t, []string{"fails", "hangs", "mute", "yields"}, order)
}
