// Package lists has the operations on slices that package slices lacks.
package lists

// Map applies f to every element.
func Map[T, U any](all []T, f func(T) U) []U {
	var results []U
	for _, element := range all {
		results = append(results, f(element))
	}
	return results
}

// MapErr is Map for an f that can fail. It stops at the first failure.
func MapErr[T, U any](all []T, f func(T) (U, error)) ([]U, error) {
	var results []U
	for _, element := range all {
		result, err := f(element)
		if err != nil {
			return nil, err
		}
		results = append(results, result)
	}
	return results, nil
}

// Partition separates the elements that pass a test from those that fail it, keeping their order.
func Partition[T any](all []T, test func(T) bool) (passed, failed []T) {
	for _, element := range all {
		if test(element) {
			passed = append(passed, element)
		} else {
			failed = append(failed, element)
		}
	}
	return passed, failed
}

// Filter returns the elements that pass a test.
func Filter[T any](all []T, test func(T) bool) []T {
	passed, _ := Partition(all, test)
	return passed
}

// GroupBy gathers the elements that have equal keys, in order of first appearance.
func GroupBy[T any](all []T, key func(T) string) [][]T {
	var groups [][]T
	groupOf := map[string]int{}
	for _, element := range all {
		k := key(element)
		group, seen := groupOf[k]
		if !seen {
			group = len(groups)
			groupOf[k] = group
			groups = append(groups, nil)
		}
		groups[group] = append(groups[group], element)
	}
	return groups
}

// Split cuts a slice into at most so many parts of nearly equal length, none of them empty.
func Split[T any](all []T, most int) [][]T {
	var parts [][]T
	count := min(most, len(all))
	for i := range count {
		parts = append(parts, all[i*len(all)/count:(i+1)*len(all)/count])
	}
	return parts
}
