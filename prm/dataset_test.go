package prm_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/data"
	"fullstep/internal/lists"
	"fullstep/internal/testpolicy"
	"fullstep/prm"
)

func trainingInput(t *testing.T, lines ...string) prm.TrainingInput {
	return prm.TrainingInput{Base: testpolicy.Checkpoint(t), Name: "rows", Rows: rowsOf(t, lines...), MaxLength: 512, Validates: true}
}

func onlyDataset(t *testing.T, design prm.Design, in prm.TrainingInput) prm.Dataset {
	t.Helper()
	datasets, err := design.Datasets(in)
	require.NoError(t, err)
	require.Len(t, datasets, 1)
	return datasets[0]
}

// trainedText is the part of a row that is trained on.
func trainedText(in prm.TrainingInput, row data.Sequence) string {
	return in.Base.Encoder.Decode(row.IDs[row.Start : len(row.IDs)-row.Closing])
}

func labelsOf(examples []prm.Example) [][]float64 {
	return lists.Map(examples, func(e prm.Example) []float64 { return e.Labels })
}

func TestAHeadLearnsTheLabelsOfItsKind(t *testing.T) {
	in := trainingInput(t,
		`{"question":"q","completions":["a\n","b\n","c"],"labels":[0.25,null,1]}`,
		`{"question":"q","completions":["a\n","b\n","c"],"labels":[0.25,null,1]}`,
		`{"question":"q","completions":["d\n","e"],"labels":[0.5,0]}`,
		`{"question":"q","completions":["f\n","g"],"labels":[0,null]}`)
	soft := onlyDataset(t, prm.Design{Kind: "step"}, in)
	assert.Equal(t, prm.StepLabelLoss, soft.Loss)
	assert.Equal(t, [][]float64{{0.25, 1}, {0.5, 0}, {0}}, labelsOf(soft.Examples))
	for _, example := range soft.Examples {
		assert.Len(t, example.Rows[0].StepEnds, len(example.Labels))
	}
	last := soft.Examples[2].Rows[0]
	assert.Equal(t, "f\n", in.Base.Encoder.Decode(last.IDs[last.Start:]), "nothing after the last label is computed")

	assert.Equal(t, [][]float64{{1, 1}, {1, 0}, {0}}, labelsOf(onlyDataset(t, prm.Design{Kind: "step", Labels: "hard"}, in).Examples))
	assert.Equal(t, [][]float64{{1}, {0}}, labelsOf(onlyDataset(t, prm.Design{Kind: "outcome"}, in).Examples))
}

func TestNoProblemIsBothTrainedOnAndHeldOut(t *testing.T) {
	const problems = 40
	var labelled, compared []string
	for i := range problems {
		labelled = append(labelled,
			fmt.Sprintf(`{"question":"q%d","completions":["a"],"labels":[true]}`, i),
			fmt.Sprintf(`{"question":"q%d","completions":["b"],"labels":[false]}`, i))
		compared = append(compared, fmt.Sprintf(`{"question":"q%d","first":"a","second":"b","first_better":true}`, i))
	}
	questions := func(examples []prm.Example) []string {
		return lists.Map(examples, func(e prm.Example) string { return e.Problem.Question })
	}
	for _, design := range []prm.Design{{Kind: "step"}, {Kind: "outcome"}, {Kind: "generative"}, {Kind: "pairwise"}, {Kind: "step", Folds: 3}} {
		lines := labelled
		if design.Kind == "pairwise" {
			lines = compared
		}
		datasets, err := design.Datasets(trainingInput(t, lines...))
		require.NoError(t, err)
		require.Len(t, datasets, max(1, design.Folds))
		var heldOut []string
		for _, dataset := range datasets {
			require.NotEmpty(t, dataset.Validation, design.Kind)
			assert.Equal(t, 2*problems, len(dataset.Examples)+len(dataset.Validation))
			for _, question := range slices.Compact(questions(dataset.Validation)) {
				assert.NotContains(t, questions(dataset.Examples), question)
				assert.NotContains(t, heldOut, question, "it is in an earlier fold")
				heldOut = append(heldOut, question)
			}
		}
		if design.Folds > 1 {
			assert.Len(t, heldOut, problems)
		}
	}
}

func TestAPairIsLearnedOnceInEachOrderWithTheTrueWordChosen(t *testing.T) {
	in := trainingInput(t,
		`{"question":"q","first":"worse","second":"better","first_better":false}`,
		`{"question":"q","first":"better","second":"worse","first_better":true}`)
	dataset := onlyDataset(t, prm.Design{Kind: "pairwise", Comparing: prm.Comparing{ComparePrompt: "{question}:{first}>{second}?"}}, in)
	assert.Equal(t, prm.PreferenceLoss, dataset.Loss)
	assert.Equal(t, "{question}:{first}>{second}?", dataset.Info.Prompt)
	require.Len(t, dataset.Examples, 2)
	for i, want := range []struct{ asked, chosen, rejected string }{{"q:better>worse?", "Y", "N"}, {"q:worse>better?", "N", "Y"}} {
		rows := dataset.Examples[i].Rows
		assert.Contains(t, in.Base.Encoder.Decode(rows[0].IDs), want.asked)
		assert.Equal(t, want.chosen, trainedText(in, rows[0]))
		assert.Equal(t, want.rejected, trainedText(in, rows[1]))
	}
}

func TestAGenerativeModelLearnsEachDifferentStepWithItsRationale(t *testing.T) {
	in := trainingInput(t,
		`{"question":"q","completions":["a\n","b"],"labels":[true,false],"rationales":["","It errs."]}`,
		`{"question":"q","completions":["a\n","c"],"labels":[true,null]}`)
	dataset := onlyDataset(t, prm.Design{Kind: "generative", VerdictPrompt: "{question}:{steps}?"}, in)
	assert.Equal(t, prm.TokenLoss, dataset.Loss)
	require.Len(t, dataset.Examples, 2)
	assert.Equal(t, "Label: 1", trainedText(in, dataset.Examples[0].Rows[0]))
	assert.Equal(t, "It errs.\nLabel: 0", trainedText(in, dataset.Examples[1].Rows[0]))
	assert.Contains(t, in.Base.Encoder.Decode(dataset.Examples[1].Rows[0].IDs), "q:[1] a\n[2] b?")
	assert.Greater(t, dataset.Info.RationaleTokens, len("It errs."))
}

func TestADesignThatCannotWorkIsRefused(t *testing.T) {
	in := trainingInput(t, `{"question":"q","completions":["a"],"labels":[true],"first":"a","second":"b","first_better":true}`)
	for design, want := range map[prm.Design]string{
		{}:                           "--kind",
		{Kind: "pairwise", Folds: 2}: "--folds",
		{Kind: "generative", VerdictPrompt: "{question}"}:                      "lacks {steps}",
		{Kind: "pairwise", Comparing: prm.Comparing{ComparePrompt: "{first}"}}: "lacks {question}",
	} {
		_, err := design.Datasets(in)
		assert.ErrorContains(t, err, want)
	}
	for _, kind := range []string{"step", "outcome", "generative"} {
		_, err := (&prm.Design{Kind: kind}).Datasets(in)
		assert.ErrorIs(t, err, prm.ErrOneLabel, kind)
	}
}
