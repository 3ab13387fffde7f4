{% set counts %}tests="{{ page.tests | length }}" failures="{{ kinds.failure }}" errors="{{ kinds.error }}" time="{{ "%.3f" % page.tests | sum("seconds") }}"{% endset %}
<?xml version='1.0' encoding='utf-8'?>
{# junit-10.xsd allows no `skipped` on the root. #}
<testsuites {{ counts }}>
  <testsuite name="recoeval" timestamp="{{ page.facts.generated.removesuffix("Z") }}" {{ counts }} skipped="{{ kinds.skipped }}">
    <properties>
{% for name, value in page.facts.items() %}
      <property name="{{ name }}" value="{{ value }}" />
{% endfor %}
    </properties>
{% for test in page.tests %}
    <testcase classname="recoeval" name="{{ test.name }}" time="{{ "%.3f" % test.seconds }}">
{% if test.kind %}
      <{{ test.kind }} message="{{ test.message }}">{{ test.details | as_lines }}</{{ test.kind }}>
{% endif %}
{% if test.output %}
      <system-out>{{ test.output | as_lines }}</system-out>
{% endif %}
    </testcase>
{% endfor %}
  </testsuite>
</testsuites>
