"""Files whose values must reach Silver as they were meant, or not at all."""

from decimal import Decimal


def test_a_space_between_thousands_shows_that_the_comma_is_the_decimal_mark(project):
    project.declare("t", "id int key", "weight decimal(18,3)")
    project.deliver("t", "id;weight\n1;1 234,567\n2;2,500\n")
    project.passes("t", "silver")
    assert project.rows("silver.t") == [(1, Decimal("1234.567")), (2, Decimal("2.5"))]


def test_an_identifier_that_a_spreadsheet_cut_is_refused_under_any_setting(project):
    project.declare("t", "id decimal(38,0)", source={"thousands": ""}, tolerance="2")
    project.deliver("t", "id\n1.23457E+15\n8.9551E+20\n1.5E+3\n")
    project.passes("t", "silver")
    assert project.rows("silver.t") == [(1500,)]
