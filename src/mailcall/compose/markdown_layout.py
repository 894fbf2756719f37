"""The page around a Markdown mail: one column, as wide as a phone or 640 pixels, light or dark."""

_FONT = "font-family:-apple-system,'Segoe UI',Roboto,Helvetica,Arial,sans-serif;"
_CELL = "padding:8px;text-align:left;border-bottom:1px solid #d9dee5;"

STYLES = {
    "h1": "margin:0 0 16px;font-size:26px;line-height:1.25;",
    "h2": "margin:28px 0 12px;font-size:20px;line-height:1.3;",
    "h3": "margin:24px 0 8px;font-size:16px;",
    "p": "margin:0 0 16px;",
    "ul": "margin:0 0 16px;padding-left:24px;",
    "ol": "margin:0 0 16px;padding-left:24px;",
    "a": "color:#1d5fd1;",
    "img": "max-width:100%;height:auto;border:0;",
    "hr": "margin:24px 0;border:0;border-top:1px solid #d9dee5;",
    "blockquote": "margin:0 0 16px;padding-left:16px;border-left:3px solid #d9dee5;",
    "code": "font-family:Menlo,Consolas,monospace;font-size:14px;white-space:pre-wrap;",
    "table": "width:100%;margin:0 0 16px;border-collapse:collapse;font-size:15px;",
    "th": _CELL,
    "td": _CELL,
}

_TOP = f"""<!doctype html>
<html><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width,initial-scale=1">
<meta name="color-scheme" content="light dark">
<style data-css-inline="ignore">
@media (max-width:640px) {{
.md-page {{padding:0!important}}
.md-card {{padding:20px 16px!important;border-radius:0!important}}
}}
@media (prefers-color-scheme:dark) {{
.md-body,.md-page {{background:#111418!important}}
.md-card {{background:#1c2128!important;color:#e6e9ee!important}}
.md-a {{color:#8ab4ff!important}}
.md-th,.md-td,.md-hr,.md-blockquote {{border-color:#39414d!important}}
}}
</style></head>
<body class="md-body" style="margin:0;background:#f3f5f7">
<div class="md-page" style="padding:24px 0;background:#f3f5f7">
<!--[if mso]><table role="presentation" align="center" width="640"><tr><td><![endif]-->
<div class="md-card" style="max-width:576px;margin:0 auto;padding:32px;border-radius:8px;
background:#ffffff;color:#1f2933;font-size:16px;line-height:1.5;overflow-wrap:break-word;{_FONT}">
"""
_BOTTOM = "</div>\n<!--[if mso]></td></tr></table><![endif]-->\n</div></body></html>\n"


def page(body: str) -> str:
    return _TOP + body + _BOTTOM
