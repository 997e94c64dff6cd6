package model

// DiffType says how something differs between two versions.
type DiffType string

// The diff types.
const (
	DiffNone    DiffType = "None"
	DiffAdded   DiffType = "Added"
	DiffDeleted DiffType = "Deleted"
	DiffEdited  DiffType = "Edited"
)

// JobDiff is the difference between two versions of a job.
type JobDiff struct {
	Type       DiffType
	ID         string
	Fields     []*FieldDiff
	Objects    []*ObjectDiff
	TaskGroups []*TaskGroupDiff
}

// TaskGroupDiff is the difference between two versions of a group.
type TaskGroupDiff struct {
	Type    DiffType
	Name    string
	Fields  []*FieldDiff
	Objects []*ObjectDiff
	Tasks   []*TaskDiff
	// Updates counts what a plan would do to the group's allocations, by kind.
	Updates map[string]int
}

// TaskDiff is the difference between two versions of a task.
type TaskDiff struct {
	Type        DiffType
	Name        string
	Fields      []*FieldDiff
	Objects     []*ObjectDiff
	Annotations []string
}

// ObjectDiff is the difference between two versions of a block.
type ObjectDiff struct {
	Type    DiffType
	Name    string
	Fields  []*FieldDiff
	Objects []*ObjectDiff
}

// FieldDiff is the difference between two values.
type FieldDiff struct {
	Type        DiffType
	Name        string
	Old, New    string
	Annotations []string
}
