package roles

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"
)

var update = flag.Bool("update", false, "rewrite docs/commands.md")

const commandsPage = "../docs/commands.md"

func TestCommandsPage(t *testing.T) {
	var want strings.Builder
	want.WriteString("# Commands\n\n`make generate` writes this page from what `tusker COMMAND --help` prints. Flags go before arguments.\n")
	describeCommands(&want, "tusker", newApp().VisibleCommands())
	if *update {
		if err := os.WriteFile(commandsPage, []byte(want.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if page, err := os.ReadFile(commandsPage); err != nil || string(page) != want.String() {
		t.Errorf("docs/commands.md is out of date (%v): run `make generate`", err)
	}
}

var placeholder = regexp.MustCompile("`([^`]*)`")

func describeCommands(page *strings.Builder, parent string, commands []*cli.Command) {
	for _, command := range commands {
		name := parent + " " + command.Name
		fmt.Fprintf(page, "\n#%s %s\n\n", strings.Repeat("#", min(strings.Count(name, " "), 2)), name)
		if command.ArgsUsage != "" {
			fmt.Fprintf(page, "`%s %s`\n\n", name, command.ArgsUsage)
		}
		fmt.Fprintf(page, "%s.\n", sentence(command.Usage))
		if text := strings.Trim(command.Description, "\n"); strings.Contains(text, "\n") {
			fmt.Fprintf(page, "\n```\n%s\n```\n", text)
		} else if text != "" {
			fmt.Fprintf(page, "\n%s\n", text)
		}
		for i, flag := range command.VisibleFlags() {
			if i == 0 {
				page.WriteString("\n| Flag | Default | Meaning |\n|---|---|---|\n")
			}
			doc := flag.(cli.DocGenerationFlag)
			var names []string
			for _, name := range flag.Names() {
				names = append(names, dashed(name))
			}
			usage, fallback := strings.Join(names, ", "), ""
			if doc.TakesValue() {
				if match := placeholder.FindStringSubmatch(doc.GetUsage()); match != nil {
					usage += " " + match[1]
				}
				fallback = strings.Trim(doc.GetDefaultText(), `"`)
			}
			cell := strings.NewReplacer("|", `\|`).Replace
			fmt.Fprintf(page, "| `%s` | %s | %s |\n", cell(usage), cell(fallback), cell(sentence(doc.GetUsage())))
		}
		describeCommands(page, name, command.VisibleCommands())
	}
}

func sentence(text string) string {
	if text == "" {
		return ""
	}
	return strings.ToUpper(text[:1]) + text[1:]
}

func TestCompletions(t *testing.T) {
	for typed, want := range map[string]string{
		"ver":                   "version",
		"__":                    "",
		"admin etcd ":           "list remove",
		"serve --role all --ad": "--advertise",
		"serve --dir ":          "",
		"fs tou":                "touch touchz",
		"fs rm -r /x ":          "",
		"nonsense a":            "",
	} {
		if got := strings.Join(completions(&cli.Command{Subcommands: newApp().Commands}, strings.Split(typed, " ")), " "); got != want {
			t.Errorf("%q: got %q, want %q", typed, got, want)
		}
	}
}
