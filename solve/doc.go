// Package solve answers problems with a policy and a reward model, and measures how well.
//
// A strategy decides how a problem's solution is found. Each has a file:
//
//	sampling.go      greedy, vote, best-of-n, weighted-vote   select among independent samples
//	beam.go          beam                                     keep the best few partial solutions
//	borda.go         borda                                    rank samples by pairwise comparisons
//	refine.go        self-refine, sr-mcts                     critique solutions (review.go), and rewrite them
//
// The algorithms themselves are in package search; here they are joined to models. A [Solver] runs a
// strategy on batches of problems and writes a row for each. It never shows a strategy the gold answer.
// An [Answerer] does the same for questions that are answered by retrieval, and either sums
// its rows up as an [Evaluation]: accuracies with intervals.
package solve
