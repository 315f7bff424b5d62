package policy_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"fullstep/internal/input"
	"fullstep/policy"
)

func TestANilOrZeroMachineGivesAnError(t *testing.T) {
	tooMany := policy.DefaultMachine()
	tooMany.Devices = "65"
	for want, machine := range map[string]*policy.Machine{"DefaultMachine": nil, "--device is": {}, "--devices is": tooMany} {
		_, err := policy.Open(t.Context(), machine, policy.Source{Model: t.TempDir()}, policy.Serving{})
		assert.ErrorContains(t, err, want)
		assert.True(t, input.IsBad(err))
	}
}
