package grade

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"

	"fullstep/data"
	"fullstep/internal/input"
	"fullstep/internal/progress"
	"fullstep/internal/server"
)

// rewardServer is a verifier that posts each sample's row to an address, and takes the response for the reply.
type rewardServer struct {
	client *server.Client
	path   string // the slash at the address's end, which the client drops
}

func openServer(address string, servers Connector) (Verifier, error) {
	if servers == nil {
		return nil, input.Errorf("a --reward is an address, and there is nothing to connect with; pass a machine to Open")
	}
	client, err := servers.Connect("--reward", address, "FULLSTEP_REWARD_KEY")
	if err != nil {
		return nil, err
	}
	return rewardServer{client, strings.TrimPrefix(address, client.URL)}, nil
}

func (s rewardServer) ID() string { return s.client.URL + s.path }

func (s rewardServer) Verify(ctx context.Context, samples []data.Sample) ([]data.Verdict, error) {
	p := rewardProtocol(s.ID())
	waiting := progress.Wait("a reply from " + p.flag)
	defer waiting.Done()
	verdicts := make([]data.Verdict, len(samples))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(s.client.Concurrency)
	for i, sample := range samples {
		group.Go(func() (err error) {
			var request bytes.Buffer
			if err := data.WriteRows(&request, []data.Row{p.request(sample)}); err != nil {
				return err
			}
			var response json.RawMessage
			if err := s.client.Call(ctx, s.path, json.RawMessage(request.Bytes()), &response); err != nil {
				return fmt.Errorf("%s: %w", sample.Row.Place(), err)
			}
			waiting.Restart()
			verdicts[i], err = p.verdict(sample.Row, string(response))
			return err
		})
	}
	return verdicts, group.Wait()
}
