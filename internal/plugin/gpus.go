package plugin

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A GPU is an NVIDIA card as nvidia-smi describes it. A figure that it does not give is 0.
type GPU struct {
	Name                  string
	TotalBytes, FreeBytes int64
	ComputeCapability     float64
	Driver, UUID          string
}

// GPUs lists the cards that this process may use, in the order of CUDA_VISIBLE_DEVICES if that is set.
// It is empty when there is no card or no nvidia-smi, and the error is that of an nvidia-smi that fails.
func GPUs(ctx context.Context) ([]GPU, error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second) // a wedged driver hangs nvidia-smi
	defer cancel()
	const fields = "--query-gpu=uuid,name,memory.total,memory.free,driver_version"
	table, err := nvidiaSMI(ctx, fields+",compute_cap", "--format=csv,noheader,nounits")
	if errors.Is(err, exec.ErrNotFound) {
		return nil, nil
	}
	if err != nil { // drivers before 510 do not know compute_cap
		if table, err = nvidiaSMI(ctx, fields, "--format=csv,noheader,nounits"); err != nil {
			return nil, fmt.Errorf("nvidia-smi failed (%w): %q", err, strings.TrimSpace(table))
		}
	}
	if visible, set := os.LookupEnv("CUDA_VISIBLE_DEVICES"); set {
		return selectCards(ctx, parseCards(table), visible), nil
	}
	return parseCards(table), nil
}

func nvidiaSMI(ctx context.Context, args ...string) (string, error) {
	command := exec.CommandContext(ctx, "nvidia-smi", args...)
	command.WaitDelay = time.Second
	output, err := command.Output()
	return string(output), err
}

func parseCards(table string) (cards []GPU) {
	for line := range strings.Lines(table) {
		fields := append(strings.Split(strings.TrimSpace(line), ", "), "")
		if len(fields) < 6 {
			continue
		}
		number := func(i int) float64 {
			value, _ := strconv.ParseFloat(fields[i], 64) // 0 for "[N/A]"
			return value
		}
		cards = append(cards, GPU{
			UUID: fields[0], Name: fields[1], TotalBytes: int64(number(2)) << 20, FreeBytes: int64(number(3)) << 20,
			Driver: fields[4], ComputeCapability: number(5),
		})
	}
	return cards
}

// selectCards follows CUDA's rule: entries are indexes or UUID prefixes, and the first bad one ends the list.
func selectCards(ctx context.Context, cards []GPU, visible string) (selected []GPU) {
	for entry := range strings.SplitSeq(visible, ",") {
		entry = strings.TrimSpace(entry)
		name := entry
		isSlice := strings.HasPrefix(entry, "MIG-")
		if isSlice {
			entry = parentOfSlice(ctx, entry)
		}
		index, err := strconv.Atoi(entry)
		if err != nil {
			index = slices.IndexFunc(cards, func(c GPU) bool { return entry != "" && strings.HasPrefix(c.UUID, entry) })
		}
		if index < 0 || index >= len(cards) || slices.Contains(selected, cards[index]) {
			break
		}
		card := cards[index]
		if isSlice { // the card's memory is not the MIG slice's
			card.UUID = name
			card.TotalBytes, card.FreeBytes = 0, 0
		}
		selected = append(selected, card)
	}
	return selected
}

// parentOfSlice finds the UUID of the card that a MIG device is part of.
func parentOfSlice(ctx context.Context, slice string) (parent string) {
	listing, _ := nvidiaSMI(ctx, "-L") // without it, no card matches
	for line := range strings.Lines(listing) {
		_, uuid, _ := strings.Cut(strings.TrimRight(line, ")\r\n "), "UUID: ")
		if strings.HasPrefix(uuid, "GPU-") {
			parent = uuid
		} else if strings.HasPrefix(uuid, slice) {
			return parent
		}
	}
	return ""
}
