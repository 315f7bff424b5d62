package card

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestACardKeepsItsSectionsAndLosesLocalFolders(t *testing.T) {
	dir := t.TempDir()
	c := Card{Opening: "---\nbase_model: [a/b]\nlicense: mit\n---\n# A policy\n", Sections: map[string]string{
		Settings: "data: /home/José García/my secret sets/train.jsonl\nsystem: /no_think 1/2\n## Command\n\n    ```\n",
		Command:  "fullstep --model owner/name --grader 'python3 ~/code/check.py' --out=../runs/first --teacher http://me:pw@host/v1/?key=1 --data '/a/b c d/e.csv'",
	}}
	require.NoError(t, c.Write(dir))
	assert.Equal(t, Card{Opening: c.Opening, Sections: map[string]string{
		Settings: "data: train.jsonl\nsystem: /no_think 1/2\n## Command\n\n    ```\n",
		Command:  "fullstep --model owner/name --grader 'python3 check.py' --out=first --teacher http://host/v1/ --data 'e.csv'\n",
	}}, Read(dir))
	assert.Equal(t, "mit", Read(dir).Metadata().Licence)
}

func TestACardWithoutMetadataHasNoLicence(t *testing.T) {
	dir := t.TempDir()
	assert.Empty(t, Read(dir).Metadata().Licence)
	require.NoError(t, os.WriteFile(filepath.Join(dir, File), []byte("# Title\n---\nlicense: mit\n---\n"), 0o644))
	assert.Empty(t, Read(dir).Metadata().Licence)
}
