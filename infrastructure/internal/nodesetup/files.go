package nodesetup

import (
	"embed"
	"fmt"
	"slices"
	"strings"
	"text/template"
)

//go:embed files/*.tmpl
var templateFiles embed.FS

var templates = template.Must(template.New("").Funcs(template.FuncMap{"fields": strings.Fields}).ParseFS(templateFiles, "files/*.tmpl"))

// systemFiles returns the files that the templates describe. Only addresses and ranges go into them.
func systemFiles(s settings) (files []file, _ error) {
	values := struct {
		settings
		Command string
		PodIPv6 bool
	}{s, command, slices.Contains(s.PodFamilies, 6)}
	var text strings.Builder
	for _, name := range []string{"system.tmpl", "guard.tmpl"} {
		if err := templates.ExecuteTemplate(&text, name, values); err != nil {
			return nil, fmt.Errorf("rendering the node's files: %w", err)
		}
		text.WriteString("\n")
	}
	for _, section := range strings.Split(commentOrBlankLine.ReplaceAllString(text.String(), ""), "==> ")[1:] {
		path, content, _ := strings.Cut(section, "\n")
		files = append(files, file{path, content})
	}
	return files, nil
}

// mirrorFiles returns containerd's hosts.toml for each registry, and the certificates that these name.
func mirrorFiles(mirrors []mirror) (files []file) {
	var registries []string
	for i, m := range mirrors {
		if m.CA != "" {
			files = append(files, file{mirrorCAPath(i), m.CA})
		}
		if !slices.Contains(registries, m.Registry) {
			registries = append(registries, m.Registry)
		}
	}
	for _, registry := range registries {
		var hosts strings.Builder
		for i, m := range mirrors {
			// containerd reads _default only for a registry that has no file of its own. TOML takes a table only once.
			header := fmt.Sprintf("[host.%q]\n", m.URL)
			if (m.Registry != registry && m.Registry != "*") || strings.Contains(hosts.String(), header) {
				continue
			}
			fmt.Fprintf(&hosts, "%scapabilities = [\"pull\", \"resolve\"]\noverride_path = %t\n", header, m.OverridePath)
			if m.CA != "" {
				fmt.Fprintf(&hosts, "ca = %q\n", mirrorCAPath(i))
			}
		}
		files = append(files, file{"/etc/containerd/certs.d/" + strings.Replace(registry, "*", "_default", 1) + "/hosts.toml", hosts.String()})
	}
	return files
}

func mirrorCAPath(index int) string { return fmt.Sprintf("/etc/werft/mirror-%d.crt", index) }
