{## The text of another template. ##}
{% macro text(name) %}{% include name %}{% endmacro %}

{## An entry of storage.files. Ignition's modes are decimal: 420 is 0644, and 384 is 0600. ##}
{% macro file(path, contents, mode=420) -%}
{path: {{ path }}, mode: {{ mode }}, overwrite: true, contents: {source: {{ contents | data_url }}}}
{%- endmacro %}
