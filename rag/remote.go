package rag

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"fullstep/internal/input"
	"fullstep/internal/server"
)

// Remote is a retrieval server that speaks Search-R1's protocol.
type Remote struct{ Client *server.Client }

// Retrieve asks for scores, as Search-R1 itself does, and takes
// documents with or without.
func (r Remote) Retrieve(ctx context.Context, queries []string, count int) ([][]Passage, error) {
	const queriesPerCall = 256
	path := "/retrieve"
	if strings.HasSuffix(r.Client.URL, path) {
		path = ""
	}
	batches, err := server.Each(ctx, r.Client, slices.Collect(slices.Chunk(queries, queriesPerCall)), func(ctx context.Context, queries []string) ([][]Passage, error) {
		request := struct {
			Queries      []string `json:"queries"`
			TopK         int      `json:"topk"`
			ReturnScores bool     `json:"return_scores"`
		}{queries, count, true}
		var reply struct {
			Result [][]struct {
				record
				Document *record
			}
		}
		if err := r.Client.Call(ctx, path, request, &reply); err != nil {
			return nil, err
		}
		if len(reply.Result) != len(queries) {
			return nil, input.Errorf(`--retriever %s gave %d lists in "result" for %d queries; check that it speaks Search-R1's protocol`, r.Client.URL, len(reply.Result), len(queries))
		}
		found := make([][]Passage, len(queries))
		for i, hits := range reply.Result {
			for _, hit := range hits[:min(count, len(hits))] {
				passage := cmp.Or(hit.Document, &hit.record).passage()
				if passage.Title+passage.Text == "" {
					return nil, input.Errorf(`--retriever %s gave a document with no "contents" or "text"; check that it speaks Search-R1's protocol`, r.Client.URL)
				}
				if passage.ID == "" {
					passage.ID = passage.contentID()
				}
				found[i] = append(found[i], passage)
			}
		}
		return found, nil
	})
	return slices.Concat(batches...), err
}
