package rag

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/blevesearch/bleve/v2"
	"github.com/blevesearch/bleve/v2/analysis"
	"github.com/blevesearch/bleve/v2/analysis/lang/en"
	"github.com/blevesearch/bleve/v2/mapping"
	postings "github.com/blevesearch/bleve_index_api"
	"golang.org/x/text/unicode/norm"

	"fullstep/checkpoints"
	"fullstep/internal/disk"
	"fullstep/internal/input"
)

const (
	indexFormat = 1
	summaryFile = "index.json"
	bleveDir    = "bleve"

	wordsField   = "words"   // searched: the title and the text
	passageField = "passage" // stored
)

// Summary describes an index.
type Summary struct {
	Format   int       `json:"format"`
	Passages int       `json:"passages"`
	Terms    int       `json:"terms"`   // in all of them, for BM25's mean length
	Repeats  int       `json:"repeats"` // passages that came again, and count once
	Digest   string    `json:"digest"`  // of the passages in order
	Origin   string    `json:"origin"`  // the caller's note of what it was built from
	Skipped  []Skipped `json:"skipped,omitempty"`
}

func newMapping() *mapping.IndexMappingImpl {
	words := mapping.NewTextFieldMapping()
	words.Analyzer = en.AnalyzerName
	words.Store = false
	passage := mapping.NewTextFieldMapping()
	passage.Analyzer = "keyword"
	passage.Index = false
	for _, field := range []*mapping.FieldMapping{words, passage} {
		field.IncludeTermVectors = false
		field.IncludeInAll = false
		field.DocValues = false
	}
	m := bleve.NewIndexMapping()
	m.DefaultMapping.AddFieldMappingsAt(wordsField, words)
	m.DefaultMapping.AddFieldMappingsAt(passageField, passage)
	return m
}

// Build indexes files and folders of documents. The index appears whole or not at all, in place of any earlier one.
func Build(ctx context.Context, dir string, paths []string, cutting Cutting, origin string, onPassage func()) (s Summary, err error) {
	if len(paths) == 0 {
		return s, input.Errorf("there are no documents to index; name a file or a folder of them")
	}
	entries, _ := os.ReadDir(dir) // a missing folder has none
	isIndex := disk.Exists(filepath.Join(dir, bleveDir))
	for _, entry := range entries {
		if !isIndex || entry.Name() != bleveDir && entry.Name() != summaryFile {
			return s, input.Errorf("%s holds files that are no index, such as %s, and a new index replaces the whole folder; move them, or name a new folder", dir, entry.Name())
		}
	}
	err = disk.WriteDir(dir, func(dir string) error {
		m := newMapping()
		digest := sha256.New()
		s.Origin = origin
		builder, err := bleve.NewBuilder(filepath.Join(dir, bleveDir), m, map[string]any{"buildPathPrefix": dir})
		if err != nil {
			return err
		}
		analyzer := m.AnalyzerNamed(en.AnalyzerName)
		c := corpus{chunking: cutting, seen: map[string]bool{}, keep: func(p Passage) error {
			stored, err := json.Marshal(p)
			if err != nil {
				return err
			}
			if err := context.Cause(ctx); err != nil {
				return err
			}
			words := norm.NFKC.String(p.Title + "\n" + p.Text) // so that an accent or a digit matches however it is encoded
			digest.Write(stored)
			s.Passages++
			s.Terms += len(analyzer.Analyze([]byte(words)))
			onPassage()
			return builder.Index(strconv.Itoa(s.Passages-1), map[string]string{wordsField: words, passageField: string(stored)})
		}}
		for _, path := range paths {
			if err := c.read(path); err != nil {
				return err
			}
		}
		s.Format = indexFormat
		s.Repeats = c.repeats
		s.Skipped = c.skipped
		s.Digest = fmt.Sprintf("%x", digest.Sum(nil)[:8])
		if s.Passages == 0 {
			return input.Errorf("%s gives no passage (%d files or rows were skipped); name JSON Lines passages, or a folder of %v files", paths[0], len(c.skipped), documentKinds)
		}
		if err := builder.Close(); err != nil {
			return err
		}
		return disk.WriteJSON(filepath.Join(dir, summaryFile), s)
	})
	return s, err
}

// Index is an open index. Any number of programs may read one at once.
type Index struct {
	Summary
	bleve    bleve.Index
	reader   postings.IndexReader
	analyzer analysis.Analyzer
	numbers  []int32 // each passage's place in the corpus, by bleve's own number for it, which differs from build to build
}

// Open reads what Build wrote.
func Open(dir string) (*Index, error) {
	x := &Index{}
	err := disk.ReadJSON(filepath.Join(dir, summaryFile), &x.Summary)
	if errors.Is(err, os.ErrNotExist) {
		return nil, input.Errorf(`%s is no index; make one with "fullstep index DOCUMENTS --out %[1]s"`, dir)
	}
	if err != nil {
		return nil, err
	}
	if err := checkpoints.CheckFormat(filepath.Join(dir, summaryFile), x.Format, indexFormat); err != nil {
		return nil, err
	}
	if x.bleve, err = bleve.OpenUsing(filepath.Join(dir, bleveDir), map[string]any{"read_only": true}); err != nil {
		return nil, input.Errorf("%s is damaged (%w); index the documents again", dir, err)
	}
	advanced, err := x.bleve.Advanced()
	if err == nil {
		x.reader, err = advanced.Reader()
	}
	if err != nil {
		return nil, errors.Join(err, x.bleve.Close())
	}
	if err := x.readNumbers(); err != nil {
		return nil, errors.Join(input.Errorf("%s is damaged (%w); index the documents again", dir, err), x.Close())
	}
	x.analyzer = x.bleve.Mapping().AnalyzerNamed(en.AnalyzerName)
	return x, nil
}

func (x *Index) readNumbers() error {
	count, err := x.reader.DocCount()
	if err != nil {
		return err
	}
	if int(count) != x.Passages {
		return fmt.Errorf("it has %d of %d passages", count, x.Passages)
	}
	for own := range uint64(x.Passages) {
		id, err := x.reader.ExternalID(postings.NewIndexInternalID(nil, own))
		if err != nil {
			return err
		}
		number, err := strconv.Atoi(id)
		if err != nil || number < 0 || number >= x.Passages {
			return fmt.Errorf("a passage has the number %q", id)
		}
		x.numbers = append(x.numbers, int32(number))
	}
	return nil
}

// Close releases the files.
func (x *Index) Close() error { return errors.Join(x.reader.Close(), x.bleve.Close()) }

// Passage gives the one at a place in the corpus, from 0.
func (x *Index) Passage(number int) (p Passage, err error) {
	document, err := x.reader.Document(strconv.Itoa(number))
	if err != nil || document == nil {
		return p, fmt.Errorf("passage %d cannot be read; index the documents again: %w", number, cmp.Or(err, os.ErrNotExist))
	}
	document.VisitFields(func(field postings.Field) {
		if field.Name() == passageField {
			err = json.Unmarshal(field.Value(), &p)
		}
	})
	return p, err
}

// Retrieve ranks by BM25. A query that shares no word with any passage finds none.
func (x *Index) Retrieve(ctx context.Context, queries []string, count int) ([][]Passage, error) {
	if count < 1 && len(queries) > 0 {
		return nil, input.Errorf("--passages is %d; it must be at least 1", count)
	}
	found := make([][]Passage, len(queries))
	scores := make([]float64, x.Passages)
	for i, query := range queries {
		clear(scores)
		for _, token := range x.analyzer.Analyze(norm.NFKC.Bytes([]byte(query))) {
			if err := x.addScores(ctx, scores, token.Term); err != nil {
				return nil, err
			}
		}
		for _, best := range highest(scores, count) {
			passage, err := x.Passage(best)
			if err != nil {
				return nil, err
			}
			found[i] = append(found[i], passage)
		}
	}
	return found, nil
}

// addScores is Lucene's BM25 over bleve's postings:
//
//	ln(1 + (N − n + ½)/(n + ½)) · f / (f + k₁(1 − b + b·length/mean length))
//
// bleve's own scorer takes the root of f, squares the first factor, and has the vocabulary's size over N
// for the mean length, so its rankings are not those that papers report.
func (x *Index) addScores(ctx context.Context, scores []float64, term []byte) error {
	const k1, b = 1.2, 0.75
	reader, err := x.reader.TermFieldReader(ctx, term, wordsField, true, true, false)
	if err != nil {
		return err
	}
	n, all := float64(reader.Count()), float64(x.Passages)
	idf := math.Log(1 + (all-n+0.5)/(n+0.5))
	meanLength := float64(x.Terms) / all
	spare := new(postings.TermFieldDoc) // reused for every posting
	for {
		posting, err := reader.Next(spare.Reset())
		if err != nil || posting == nil {
			return errors.Join(err, reader.Close())
		}
		f := float64(posting.Freq)
		length := 1 / (posting.Norm * posting.Norm)
		scores[x.numbers[posting.ID.Value()]] += idf * f / (f + k1*(1-b+b*length/meanLength))
	}
}

// highest lists the places of the best scores above 0. Of equals, the earlier comes first.
func highest(scores []float64, count int) (best []int) {
	for i, score := range scores {
		if score > 0 && (len(best) < count || score > scores[best[count-1]]) {
			at := len(best)
			for at > 0 && score > scores[best[at-1]] {
				at--
			}
			best = slices.Insert(best, at, i)[:min(count, len(best)+1)]
		}
	}
	return best
}
