package grade_test

import (
	"fmt"

	"fullstep/grade"
)

func Example() {
	answer, _ := grade.Extract(`Half of the cake is left, so the answer is $\boxed{\frac{2}{4}}$.`)
	fmt.Println(answer, grade.Equal("0.5", answer))
	// Output: \frac{2}{4} true
}

func ExampleCorrect() {
	const gold = "She has 3 * 400 = 1200 stamps.\n#### 1200" // a reference solution, as in GSM8K
	fmt.Println(grade.Correct(gold, "The answer is 1,200 stamps."))
	fmt.Println(grade.Correct(gold, `It is \boxed{1200} or \boxed{1300}.`))
	// Output:
	// true
	// false
}

func ExampleF1() {
	fmt.Println(grade.ExactMatch("the Eiffel Tower!", "Eiffel tower"))
	fmt.Println(grade.F1("Stanley Hall", "G. Stanley Hall"))
	// Output:
	// true
	// 0.8
}
