//! Tables that read well in a terminal and paste into the docs.

/// A Markdown table under a heading, or nothing if there are no rows.
pub fn table<R: AsRef<[String]>>(
    heading: &str,
    header: R,
    rows: impl Iterator<Item = R>,
) -> String {
    let body: Vec<_> = rows.collect();
    if body.is_empty() {
        return String::new();
    }
    let width = |column: usize| {
        body.iter().chain([&header]).map(|row| row.as_ref()[column].chars().count()).max()
    };
    let widths: Vec<_> = (0..header.as_ref().len()).filter_map(width).collect();
    let line = |row: &[String]| {
        let cells = row.iter().zip(&widths).map(|(cell, &width)| format!("| {cell:width$} "));
        cells.chain(["|\n".into()]).collect::<String>()
    };
    let rule: Vec<_> = widths.iter().map(|&width| "-".repeat(width)).collect();
    let body: String = body.iter().map(|row| line(row.as_ref())).collect();
    format!("### {heading}\n\n{}{}{body}\n", line(header.as_ref()), line(&rule))
}
