//! JUnit XML: one suite, with a test case for each knob or check.

use super::{Case, CaseKind, Tally};
use crate::report::page::printable;
use crate::report::{Exit, VERSION};

#[derive(Clone, Copy, PartialEq, Eq)]
enum TestResult {
    Passed,
    Skipped,
    Failure,
    Error,
}

struct Test<'a> {
    name: String,
    class: &'a str,
    result: TestResult,
    message: String,
}

pub fn junit(tally: &Tally) -> String {
    let mut tests: Vec<Test> = tally.cases.iter().map(Test::of).collect();
    if let Some(failure) = tally.failure {
        tests.push(Test {
            name: "start".to_owned(),
            class: tally.command,
            result: TestResult::Error,
            message: failure.message.clone(),
        });
    }
    let total = tests.len();
    let skipped = count(&tests, TestResult::Skipped);
    let failures = count(&tests, TestResult::Failure);
    let errors = count(&tests, TestResult::Error);
    let command = escape(tally.command);

    let mut xml = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n");
    xml += &format!(
        "<testsuites name=\"dgx-tune\" tests=\"{total}\" skipped=\"{skipped}\" \
         failures=\"{failures}\" errors=\"{errors}\">\n"
    );
    xml += &format!(
        "    <testsuite name=\"dgx-tune {command}\" tests=\"{total}\" skipped=\"{skipped}\" \
         errors=\"{errors}\" failures=\"{failures}\">\n"
    );
    xml += "        <properties>\n";
    xml += &format!("            <property name=\"version\" value=\"{VERSION}\"/>\n");
    xml += "        </properties>\n";
    for test in &tests {
        xml += &test.xml();
    }
    xml += "    </testsuite>\n";
    xml + "</testsuites>\n"
}

fn count(tests: &[Test], result: TestResult) -> usize {
    tests.iter().filter(|test| test.result == result).count()
}

impl Test<'_> {
    fn of(case: &Case) -> Self {
        let name = match &case.instance {
            Some(instance) => format!("{} [{instance}]", case.name),
            None => case.name.clone(),
        };
        let class = match case.kind {
            CaseKind::Setting { tuner, .. } => tuner.name(),
            CaseKind::Check(_) => "health",
        };
        let result = match case.exit {
            Exit::Fine if case.is_ok() => TestResult::Passed,
            Exit::Fine => TestResult::Skipped,
            Exit::CouldNotTell => TestResult::Error,
            Exit::Fault | Exit::CommandNotRunnable | Exit::CommandNotFound => TestResult::Failure,
        };
        Self {
            name,
            class,
            result,
            message: format!("{}: {}", case.status(), case.message),
        }
    }

    fn xml(&self) -> String {
        let name = escape(&self.name);
        let class = escape(self.class);
        let mut xml = format!("        <testcase name=\"{name}\" classname=\"dgx-tune.{class}\"");
        let element = match self.result {
            TestResult::Passed => return xml + "/>\n",
            TestResult::Skipped => "skipped",
            TestResult::Failure => "failure",
            TestResult::Error => "error",
        };
        let message = escape(&self.message);
        xml += ">\n";
        xml += &format!("            <{element} message=\"{message}\"/>\n");
        xml + "        </testcase>\n"
    }
}

/// For an attribute's value. XML 1.0 cannot hold most control characters, so they are spelled out.
fn escape(text: &str) -> String {
    let mut out = String::new();
    for c in printable(text).chars() {
        match c {
            '<' => out.push_str("&lt;"),
            '>' => out.push_str("&gt;"),
            '&' => out.push_str("&amp;"),
            '"' => out.push_str("&quot;"),
            '\'' => out.push_str("&apos;"),
            _ => out.push(c),
        }
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::Grade;

    fn report(cases: Vec<Case>) -> String {
        junit(&Tally {
            command: "doctor",
            profile: None,
            cases,
            failure: None,
            exit: Exit::Fine,
        })
    }

    fn check(grade: Grade, text: &str) -> Case {
        Case {
            kind: CaseKind::Check(grade),
            name: text.to_owned(),
            subjects: vec![],
            short_name: None,
            instance: None,
            exit: Exit::of_grade(grade, crate::report::Strictness::Faults),
            message: text.to_owned(),
        }
    }

    #[test]
    fn each_result_has_its_element_and_its_count() {
        let cases = vec![
            check(Grade::Ok, "a"),
            check(Grade::NotChecked, "b"),
            check(Grade::Fail, "c"),
            check(Grade::Fail, "d"),
        ];
        let expected = r#"<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="dgx-tune" tests="4" skipped="1" failures="2" errors="0">
    <testsuite name="dgx-tune doctor" tests="4" skipped="1" errors="0" failures="2">
        <properties>
            <property name="version" value="VERSION"/>
        </properties>
        <testcase name="a" classname="dgx-tune.health"/>
        <testcase name="b" classname="dgx-tune.health">
            <skipped message="not_checked: b"/>
        </testcase>
        <testcase name="c" classname="dgx-tune.health">
            <failure message="fail: c"/>
        </testcase>
        <testcase name="d" classname="dgx-tune.health">
            <failure message="fail: d"/>
        </testcase>
    </testsuite>
</testsuites>
"#;
        assert_eq!(report(cases), expected.replace("VERSION", VERSION));
    }

    #[test]
    fn a_parser_reads_markup_and_control_characters_as_text() {
        let xml = report(vec![check(Grade::Unknown, "\"/><x y='&amp;'>\0\x1b[1m\n")]);
        let document = roxmltree::Document::parse(&xml).unwrap();
        let mut nodes = document.descendants();
        let error = nodes.find(|node| node.has_tag_name("error")).unwrap();
        let text = r#""/><x y='&amp;'>\u{0}\u{1b}[1m\n"#;
        assert_eq!(error.parent().unwrap().attribute("name"), Some(text));
        let message = error.attribute("message").unwrap();
        assert_eq!(message, format!("unknown: {text}"));
    }

    #[test]
    fn the_characters_that_xml_forbids_are_spelled_out() {
        let xml = report(vec![check(Grade::Ok, "\u{fffe}\u{ffff}")]);
        let document = roxmltree::Document::parse(&xml).unwrap();
        let mut nodes = document.descendants();
        let case = nodes.find(|node| node.has_tag_name("testcase")).unwrap();
        assert_eq!(case.attribute("name"), Some(r"\u{fffe}\u{ffff}"));
    }
}
