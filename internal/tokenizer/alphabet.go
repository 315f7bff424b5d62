package tokenizer

import "strings"

// A byte-level vocabulary spells each byte as one visible character: visible Latin-1 bytes as
// themselves, and the others as U+0100 onwards, in order. So a space is Ġ.
var runeOfByte, byteOfRune = byteAlphabet()

func byteAlphabet() (runes [256]rune, bytes map[rune]byte) {
	bytes = make(map[rune]byte, len(runes))
	spare := rune(0x100)
	for b := range runes {
		runes[b] = rune(b)
		if b <= ' ' || 0x7F <= b && b <= 0xA0 || b == 0xAD {
			runes[b] = spare
			spare++
		}
		bytes[runes[b]] = byte(b)
	}
	return runes, bytes
}

func spellBytes(text string) string {
	var spelled strings.Builder
	for i := range len(text) {
		spelled.WriteRune(runeOfByte[text[i]])
	}
	return spelled.String()
}

// unspellBytes undoes spellBytes. A token outside the alphabet stands for itself.
func unspellBytes(token string) string {
	text := make([]byte, 0, len(token))
	for _, r := range token {
		b, known := byteOfRune[r]
		if !known {
			return token
		}
		text = append(text, b)
	}
	return string(text)
}
