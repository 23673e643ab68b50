// Package statusline prints lines, and on a terminal keeps a status below them.
package statusline

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/term"
)

const eraseLine = "\r\x1b[K"

// Printer is not safe for concurrent use.
type Printer struct {
	Out      io.Writer
	Terminal bool
}

// New returns a printer to out, which may be nil.
func New(out io.Writer) Printer {
	if out == nil {
		return Printer{Out: io.Discard}
	}
	file, ok := out.(*os.File)
	return Printer{out, ok && term.IsTerminal(int(file.Fd()))}
}

// Println prints a line that stays.
func (p Printer) Println(text string) {
	p.Erase()
	fmt.Fprintln(p.Out, text)
}

// Show replaces the status.
func (p Printer) Show(status string) {
	if p.Terminal {
		fmt.Fprint(p.Out, eraseLine, status, " ")
	}
}

// Erase removes the status.
func (p Printer) Erase() {
	if p.Terminal {
		fmt.Fprint(p.Out, eraseLine)
	}
}
