package tensorboard

import (
	"encoding/hex"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// TensorBoard's own RecordWriter and Event wrote these bytes.
const written = "0f000000000000006d532b091a0d627261696e2e4576656e743a32fc9851293500000000000000d6c55de609000000000000" +
	"f83f10ac022a270a120a0b747261696e2f65706f636815000000400a110a0a747261696e2f6c6f7373150000803e21b0f0ed"

func TestEventsAreTheBytesThatTensorBoardWrites(t *testing.T) {
	file := append(Header(), Scalars(time.UnixMilli(1500), 300, map[string]float64{"train/loss": 0.25, "train/epoch": 2})...)
	assert.Equal(t, written, hex.EncodeToString(file))
}

func TestATornOrDamagedRecordEndsTheWholePart(t *testing.T) {
	file := append(Header(), Restart(time.UnixMilli(1500), 3)...)
	assert.Equal(t, len(file), WholeLength(file))
	for cut := range 20 {
		assert.Equal(t, len(Header()), WholeLength(file[:len(Header())+cut]))
	}
	file[len(Header())+14]++
	assert.Equal(t, len(Header()), WholeLength(file))
}
