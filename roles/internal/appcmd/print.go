package appcmd

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"tusker/compute/apps"
)

func printJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

func printList(w io.Writer, all []apps.Application) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ID\tNAME\tTYPE\tUSER\tQUEUE\tSTATE\tPROGRESS\tSUBMITTED")
	for _, a := range all {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%.0f%%\t%s\n",
			a.ID, asCell(a.Name), asCell(a.Type), asCell(a.User), asCell(a.Queue), cmp.Or(a.Result, a.State), 100*a.Progress, a.Submitted.Format(time.DateTime))
	}
	return table.Flush()
}

func printStatus(w io.Writer, a apps.Application) error {
	var text strings.Builder
	field := func(name, value string) {
		const width = 13
		if value != "" {
			fmt.Fprintf(&text, "%-*s%s\n", width, name, strings.ReplaceAll(asText(value), "\n", "\n"+strings.Repeat(" ", width)))
		}
	}
	field("id", a.ID)
	field("name", a.Name)
	field("type", a.Type)
	field("user", a.User)
	field("queue", a.Queue)
	field("state", a.State)
	field("result", a.Result)
	field("progress", strings.TrimSpace(fmt.Sprintf("%.0f%% %s", 100*a.Progress, a.Message)))
	field("waiting", a.Waiting)
	field("submitted", a.Submitted.Format(time.DateTime))
	if !a.Finished.IsZero() {
		field("took", a.Finished.Sub(a.Submitted).String())
	}
	for _, attempt := range a.Attempts {
		heading := describe(attempt.Master) + ", from " + attempt.Started.Format(time.DateTime)
		if attempt.Failure != "" && !attempt.Charged {
			heading += ", not counted against the limit"
		}
		field(fmt.Sprint("attempt ", attempt.Number), strings.TrimSpace(heading+"\n"+attempt.Failure))
	}
	for _, c := range a.Containers {
		field("holds", describe(c))
	}
	field("diagnostics", a.Diagnostics)
	_, err := io.WriteString(w, text.String())
	return err
}

func describe(c apps.Container) string {
	if c.ID == "" {
		return "outside the cluster"
	}
	return fmt.Sprintf("%s on node %s (%d MiB, %d vcores)", c.ID, c.Node, c.MemoryMiB, c.Vcores)
}

// asText keeps what a job has printed from steering the reader's terminal.
func asText(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, s)
}

// asCell also keeps it from forging rows and columns.
func asCell(s string) string { return cmp.Or(strings.Join(strings.Fields(asText(s)), " "), "-") }
