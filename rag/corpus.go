package rag

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/text"

	"fullstep/data"
	"fullstep/internal/charset"
	"fullstep/internal/input"
)

// Skipped is a file or a row that gave no passage.
type Skipped struct {
	Place  string `json:"place"`
	Reason string `json:"reason"`
}

// corpus reads documents, and hands on each different passage.
type corpus struct {
	chunking Cutting
	keep     func(Passage) error
	seen     map[string]bool
	repeats  int
	skipped  []Skipped
}

var documentKinds = []string{".txt", ".text", ".md", ".markdown"}

func isDocument(path string) bool {
	return slices.Contains(documentKinds, strings.ToLower(filepath.Ext(path)))
}

// read takes a folder of documents, one document, or a file of rows.
func (c *corpus) read(path string) error {
	info, err := os.Stat(path)
	switch {
	case err == nil && info.IsDir() && !holdsOnlyRows(path):
		return c.readFolder(path)
	case err == nil && isDocument(path):
		return c.readDocument(path)
	}
	return data.EachRow(path, c.readRow)
}

func holdsOnlyRows(dir string) bool {
	entries, _ := os.ReadDir(dir) // readFolder reports what cannot be read
	return len(entries) > 0 && !slices.ContainsFunc(entries, func(e os.DirEntry) bool { return !data.IsRowFile(e.Name()) })
}

func (c *corpus) skip(place, reason string) { c.skipped = append(c.skipped, Skipped{place, reason}) }

func (c *corpus) add(whole Passage) error {
	for _, passage := range c.chunking.cut(whole) {
		id := passage.contentID()
		if c.seen[id] {
			c.repeats++
			continue
		}
		c.seen[id] = true
		if passage.Text == "" {
			continue
		}
		if err := c.keep(passage); err != nil {
			return err
		}
	}
	return nil
}

func (c *corpus) readRow(row data.Row) error {
	row, err := data.WithPlainNames(row)
	if err != nil {
		return err
	}
	passages, err := paragraphsOf(row)
	if err != nil {
		return err
	}
	if !HasParagraphs(row) {
		var r record
		if err := row.Decode(&r); err != nil {
			return err
		}
		hasColumn := func(name string) bool { return row.Has(name) || row.IsNull(name) }
		if !slices.ContainsFunc([]string{"text", "contents", "content"}, hasColumn) {
			return row.Errorf(`there is no "text" or "contents", and no "context" or "paragraphs" as in HotpotQA and MuSiQue; rename the passage's column to "text"`)
		}
		passages = []paragraph{{Passage: r.passage()}}
	}
	for _, passage := range passages {
		if strings.TrimSpace(passage.Text) == "" {
			c.skip(row.Place(), "a passage has no text")
			continue
		}
		if err := c.add(passage.Passage); err != nil {
			return err
		}
	}
	return nil
}

func (c *corpus) readFolder(root string) error {
	return filepath.WalkDir(root+string(filepath.Separator), func(path string, entry fs.DirEntry, err error) error {
		hidden := filepath.Clean(path) != filepath.Clean(root) && strings.HasPrefix(filepath.Base(path), ".")
		switch {
		case err != nil:
			c.skip(path, "it cannot be read")
		case hidden && entry.IsDir():
			c.skip(path, "it is hidden")
			return fs.SkipDir
		case hidden:
			c.skip(path, "it is hidden")
		case entry.IsDir():
		case !isDocument(path):
			c.skip(path, "it is none of "+strings.Join(documentKinds, ", "))
		default:
			return c.readDocument(path)
		}
		return nil
	})
}

func (c *corpus) readDocument(path string) error {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		c.skip(path, "it is not a plain file")
		return nil
	}
	stored, err := os.ReadFile(path)
	if err != nil {
		return input.Errorf("%w; make it readable, or move it away", err)
	}
	content, err := charset.Decode(path, stored)
	if err != nil {
		c.skip(path, "it is not UTF-8 or UTF-16 text")
		return nil
	}
	content = []byte(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(content)))
	name := strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
	sections := []Passage{{Title: name, Text: string(content)}}
	if strings.HasPrefix(strings.ToLower(filepath.Ext(path)), ".m") {
		sections = markdownSections(name, content)
	}
	sections = slices.DeleteFunc(sections, func(p Passage) bool { return strings.TrimSpace(p.Text) == "" })
	if len(sections) == 0 {
		c.skip(path, "it has no text")
	}
	for _, section := range sections {
		if err := c.add(section); err != nil {
			return err
		}
	}
	return nil
}

// markdownSections titles each section with the headings above it. The file's name stands for a missing top one.
func markdownSections(name string, source []byte) (sections []Passage) {
	endOfLine := func(at int) int { return at + len(bytes.SplitAfterN(source[at:], []byte("\n"), 2)[0]) }
	headings := [6]string{name} // by level
	start := 0                  // of the current section
	closeAt := func(end int) {
		title := strings.Join(slices.DeleteFunc(slices.Clone(headings[:]), func(heading string) bool { return heading == "" }), " > ")
		sections = append(sections, Passage{Title: title, Text: string(source[start:end])})
	}
	for node := goldmark.DefaultParser().Parse(text.NewReader(source)).FirstChild(); node != nil; node = node.NextSibling() {
		heading, is := node.(*ast.Heading)
		if !is || heading.Lines().Len() == 0 {
			continue
		}
		first, last := heading.Lines().At(0), heading.Lines().At(heading.Lines().Len()-1)
		lineStart := bytes.LastIndexByte(source[:first.Start], '\n') + 1
		closeAt(lineStart)
		start = endOfLine(last.Start)
		if !bytes.Contains(source[lineStart:first.Start], []byte("#")) {
			start = endOfLine(start) // its underline
		}
		clear(headings[heading.Level-1:])
		headings[heading.Level-1] = strings.Join(strings.Fields(string(source[first.Start:last.Stop])), " ")
	}
	closeAt(len(source))
	return sections
}
