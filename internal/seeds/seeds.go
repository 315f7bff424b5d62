// Package seeds derives every seed of sampling from the user's one.
//
// Each depends only on what is sampled, never on what was sampled before or beside it, which is why
// resumed, sharded and distributed runs give the same result. A change here changes every result.
package seeds

import (
	"encoding/binary"
	"hash/fnv"
	"math/rand/v2"
)

func mix(seed, key uint64) uint64 { return rand.NewPCG(seed, key).Uint64() }

// Problem seeds the samples of the problem at an index of its file or batch.
func Problem(seed uint64, index int) uint64 { return mix(seed, uint64(index)) }

// Step seeds a step of on-policy training.
func Step(seed uint64, step int) uint64 { return mix(seed, uint64(step)) }

// Resample seeds a step's further problems and their samples, in a round of dynamic sampling.
func Resample(step uint64, round int) uint64 { return mix(^step, uint64(round)) }

// Validation seeds on-policy validation. It is the same at every step, so that two steps' rewards
// differ by the policy alone.
func Validation(seed uint64) uint64 { return Step(seed, -1) }

// Round seeds a recipe's round, counted from 1.
func Round(seed uint64, round int) uint64 {
	if round == 1 {
		return seed
	}
	return mix(seed, uint64(round))
}

// Prompt seeds the continuations of a prompt that has no place in a file.
func Prompt(seed uint64, ids []int32) uint64 {
	hash := fnv.New64a()
	_ = binary.Write(hash, binary.LittleEndian, ids) // a hash cannot fail
	return mix(seed, hash.Sum64())
}

// Node is the seed for a tree's node, so that a second rewrite of one solution differs from the first.
func Node(seed uint64, index int) uint64 { return seed + uint64(index)<<32 }

// Baseline is the seed for a round of the plain samples that a search is compared with.
func Baseline(seed uint64, round int) uint64 { return ^(seed + uint64(round)) }

// Retry is the seed for one of several tries at a request.
func Retry(seed uint64, try, tries int) uint64 { return seed*uint64(tries) + uint64(try) }

// Server is the seed for a request's samples from first on. A server cannot be told to skip samples.
func Server(seed uint64, first int) uint64 { return seed + uint64(first)<<16 }

// Order is a random order of count things: the passages that are turned into questions, or the steps to fork at.
func Order(seed uint64, count int) []int { return rand.New(rand.NewPCG(seed, 0)).Perm(count) }
