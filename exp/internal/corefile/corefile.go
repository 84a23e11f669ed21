// Package corefile adds the zone clusterset.local to CoreDNS's configuration, and takes it out again.
// All other text stays as it is, comments and layout included.
package corefile

import (
	"errors"
	"slices"
	"strings"
)

// Zone is the domain of imported Services.
const Zone = "clusterset.local"

const option = "multicluster"

// Serves reports whether a kubernetes plugin is set to answer for the zone from ServiceImports.
func Serves(text string) bool {
	servers, _ := parse(text)
	return slices.ContainsFunc(servers, directive.serves)
}

func (d directive) serves() bool {
	return slices.ContainsFunc(d.all("kubernetes"), func(plugin directive) bool {
		return slices.ContainsFunc(plugin.all(option), directive.namesZone)
	})
}

// Add returns text with the zone. Its error says why it cannot be added safely.
func Add(text string) (string, error) {
	servers, err := parse(text)
	if err != nil || Serves(text) {
		return text, err
	}
	var edits []edit
	for _, server := range servers {
		keys := server.keys()
		if slices.Contains(keys, Zone) {
			return text, errors.New("it has a server block of its own for " + Zone)
		}
		if !slices.Contains(keys, "") {
			continue
		}
		for _, plugin := range server.all("kubernetes") {
			if len(plugin.words) == 1 {
				return text, errors.New("its kubernetes plugin names no zones")
			}
			// Last, since the plugin takes its first zone for the cluster's own.
			edits = append(edits, appendZone(plugin)...)
			added, err := addOption(text, plugin)
			if err != nil {
				return text, err
			}
			edits = append(edits, added...)
			// Where answers for the cluster's own Services are not cached, those for imported ones should not be either.
			for _, exemption := range cacheExemptions(server) {
				if exemption.names(zoneOf(plugin.words[1].text)) {
					edits = append(edits, appendZone(exemption)...)
				}
			}
		}
	}
	if len(edits) == 0 {
		return text, errors.New("its server block for the root zone has no kubernetes plugin")
	}
	return apply(text, edits), nil
}

func appendZone(d directive) []edit {
	if d.namesZone() {
		return nil
	}
	return insert(d.last().end, " "+Zone)
}

// cacheExemptions returns lines such as "disable denial cluster.local".
func cacheExemptions(server directive) (lines []directive) {
	for _, cache := range server.all("cache") {
		lines = append(lines, cache.all("disable")...)
	}
	return lines
}

func addOption(text string, plugin directive) ([]edit, error) {
	if others := plugin.all(option); len(others) > 0 {
		return appendZone(others[len(others)-1]), nil // Of several, the last counts.
	}
	newline := "\n"
	if strings.Contains(text, "\r\n") {
		newline = "\r\n"
	}
	outer := indentAt(text, plugin.words[0].start)
	line := func(indent string) string { return newline + indent + option + " " + Zone }
	if plugin.open == nil {
		return insert(plugin.last().end, " {"+line(outer+"    ")+newline+outer+"}"), nil
	}
	end := lineEnd(text, plugin.open.end)
	if rest := strings.TrimSpace(text[plugin.open.end:end]); rest != "" && rest[0] != '#' {
		return nil, errors.New("its kubernetes plugin has an option on the line of the opening brace")
	}
	if len(plugin.block) > 0 {
		return insert(end, line(indentAt(text, plugin.block[0].words[0].start))), nil
	}
	return insert(end, line(outer+"    ")), nil
}

// Remove takes the zone out of the root zone's server block. A block that Add had to open stays, empty.
func Remove(text string) string {
	servers, _ := parse(text)
	var edits []edit
	for _, server := range servers {
		if !server.serves() || !slices.Contains(server.keys(), "") {
			continue
		}
		for _, plugin := range server.all("kubernetes") {
			edits = append(edits, cutZone(plugin, 1)...)
			for _, each := range plugin.all(option) {
				if len(each.words) == 2 && each.namesZone() {
					edits = append(edits, cutLine(text, each))
				} else {
					edits = append(edits, cutZone(each, 1)...)
				}
			}
		}
		for _, exemption := range cacheExemptions(server) {
			// Its first zone is the user's, and a line without any would exempt all.
			edits = append(edits, cutZone(exemption, 3)...)
		}
	}
	return apply(text, edits)
}

// cutZone removes the zone from d's words, from the index first on.
func cutZone(d directive, first int) (edits []edit) {
	for i := first; i < len(d.words); i++ {
		if zoneOf(d.words[i].text) == Zone {
			edits = append(edits, edit{start: d.words[i-1].end, end: d.words[i].end})
		}
	}
	return edits
}

// cutLine removes a directive, and its line if nothing else is on that.
func cutLine(text string, d directive) edit {
	start, end := d.words[0].start, d.last().end
	if before := strings.TrimRight(text[:start], " \t"); strings.HasSuffix(before, "\n") && strings.TrimSpace(text[end:lineEnd(text, end)]) == "" {
		start, end = len(strings.TrimSuffix(before[:len(before)-1], "\r")), lineEnd(text, end)
	}
	return edit{start: start, end: end}
}

// edit replaces a range of the original text.
type edit struct {
	start, end int
	text       string
}

func insert(at int, text string) []edit { return []edit{{at, at, text}} }

func apply(text string, edits []edit) string {
	slices.SortStableFunc(edits, func(a, b edit) int { return a.start - b.start })
	for _, e := range slices.Backward(edits) {
		text = text[:e.start] + e.text + text[e.end:]
	}
	return text
}

func lineEnd(text string, from int) int {
	if n := strings.IndexAny(text[from:], "\r\n"); n >= 0 {
		return from + n
	}
	return len(text)
}

func indentAt(text string, at int) string {
	line := text[strings.LastIndexByte(text[:at], '\n')+1 : at]
	return line[:len(line)-len(strings.TrimLeft(line, " \t"))]
}
