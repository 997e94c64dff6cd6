# Two teams own 200 MHz each, and lend each other what they do not use.
flavor "default" {}

queue "research" {
  cohort = "lab"

  quota "default" {
    resource "cpu" { nominal = 200 }
  }
}

queue "prod" {
  cohort = "lab"

  quota "default" {
    resource "cpu" { nominal = 200 }
  }

  preemption { reclaim_within_cohort = "any" }
}
